"""A trainer's process: `python -m smartsearch.train._worker <trainer's module> <job's folder>`."""

import gc
import sys
from importlib import import_module
from pathlib import Path

from smartsearch.base import SmartSearchError
from smartsearch.llm._tuning import allow_process_tuning, tuned_imports
from smartsearch.train import _jobs as jobs


def main(module: str, folder: Path) -> None:
    allow_process_tuning()
    with tuned_imports():
        trainer = import_module(f"smartsearch.train._{module}")
    gc.freeze()  # Otherwise each collection, and the exit, would go through all that was imported.
    try:
        trainer.train_and_export(folder)
    except SmartSearchError as error:
        (folder / jobs.FAILURE).write_text(str(error))  # The parent shows this to the user.
        raise


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
