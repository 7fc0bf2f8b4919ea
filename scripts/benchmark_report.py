"""Times the opening of a report on 10,000 trajectories, which are copies of a run's evaluation.

python scripts/benchmark_report.py <a run folder> [overrides for stages.report]
"""

import shutil
import subprocess
import sys
import time
from itertools import cycle
from pathlib import Path
from tempfile import TemporaryDirectory

from msgspec.structs import replace
from playwright.sync_api import sync_playwright

from smartsearch.base import say
from smartsearch.base._console import use_terminal
from smartsearch.records._verdict import EvaluationResult
from smartsearch.runs._record_file import RecordFile

_TRAJECTORIES = 10_000


def inflate(run: Path, copy: Path) -> None:
    """Each copy's passages differ, so that the page cannot hold them once for all."""
    shutil.copytree(run, copy, ignore=shutil.ignore_patterns("model*", "sft", "dpo", "rl"))
    source = next(run.glob("*/sft/records.jsonl"))
    (path := copy / source.relative_to(run)).parent.mkdir(parents=True)
    records = RecordFile(path, EvaluationResult)
    for n, result in zip(range(_TRAJECTORIES), cycle(RecordFile(source, EvaluationResult))):
        turns = []
        for turn in result.trajectory.turns:
            seen = (
                replace(o, passages=tuple(replace(p, title=f"{p.title} {n}") for p in o.passages))
                for o in turn.observations
            )
            turns.append(replace(turn, observations=tuple(seen)))
        records.append(
            str(n), replace(result, trajectory=replace(result.trajectory, steps=tuple(turns)))
        )


def time_opening(report: Path) -> None:
    errors: list[object] = []
    with sync_playwright() as driver:
        offline = ["--host-resolver-rules=MAP * ~NOTFOUND"]
        page = driver.chromium.launch(
            executable_path=shutil.which("chromium"), args=offline
        ).new_page()
        page.on("pageerror", lambda error: errors.append(error))
        page.on("console", lambda note: errors.append(note.text) if note.type == "error" else None)
        began = time.perf_counter()
        page.goto(report.as_uri())
        page.wait_for_selector("#case h3")
        say(f"{report.stat().st_size / 1e6:.1f} MB opened in {time.perf_counter() - began:.2f} s")
        say(f"Cases: {page.inner_text('#count')}. Console errors: {errors}")
        say("\n".join(page.locator(".sample").all_inner_texts()))


if __name__ == "__main__":
    use_terminal()
    with TemporaryDirectory() as temporary:
        inflate(Path(sys.argv[1]), folder := Path(temporary, "run"))
        command = [sys.executable, "-m", "stages.report", f"run_dir={folder}", *sys.argv[2:]]
        subprocess.run(command, check=True)
        time_opening(folder / "report.html")
