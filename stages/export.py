"""Makes a run's models ready for any server, and writes its data for other trainers."""

from smartsearch.base import SmartSearchError, say
from stages._cli.command import run_command
from stages._config import STAGES
from stages._experiment import Experiment
from stages._exporting.datasets import export_data
from stages._exporting.models import export_model


def main(experiment: Experiment) -> None:
    models = filter(None, (export_model(experiment, stage) for stage in (*STAGES, "climb")))
    lines = [f"{folder}: ready to serve, with its card" for folder in models]
    files = export_data(experiment.run.folder, experiment.config.dpo)
    if not (lines := lines + [f"{path}: {rows} rows" for path, rows in files]):
        raise SmartSearchError(f"{experiment.run.folder} has nothing to export. Choose run_dir=.")
    say("\n".join(lines))


if __name__ == "__main__":
    run_command("export", main, "writes")
