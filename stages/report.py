"""Writes `report.html`, which opens offline: scores, curves, and each query with its verdict."""

from smartsearch.base import say
from stages._cli.command import run_command
from stages._config import ReportCommand
from stages._experiment import Experiment
from stages._reporting.page import write_report


def main(experiment: Experiment[ReportCommand]) -> None:
    say(f"The report is {write_report(experiment, experiment.config.runs)}")


if __name__ == "__main__":
    run_command("report", main, "reads")
