"""Compares raters pair by pair: people, teacher and student. With only logs, it exports a sheet."""

from stages._agreement import main
from stages._cli.command import run_command

if __name__ == "__main__":
    run_command("agreement", main, "writes")
