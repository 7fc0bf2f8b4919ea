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
from smartsearch.records import Trajectory
from smartsearch.records._verdict import EvaluationResult
from smartsearch.runs._record_file import RecordFile

_TRAJECTORIES = 10_000


def inflate(run: Path, copy: Path) -> None:
    """Copy the run, and repeat its SFT evaluation until that has enough trajectories."""
    shutil.copytree(run, copy, ignore=shutil.ignore_patterns("model*", "sft", "dpo", "rl"))
    source = next(run.glob("*/sft/records.jsonl"))
    path = copy / source.relative_to(run)
    shutil.copytree(source.parent, path.parent)  # Without its manifest, a step is passed over.
    path.unlink()
    records = RecordFile(path, EvaluationResult)
    for number, result in zip(range(_TRAJECTORIES), cycle(RecordFile(source, EvaluationResult))):
        records.append(str(number), replace(result, trajectory=numbered(result.trajectory, number)))


def numbered(trajectory: Trajectory, number: int) -> Trajectory:
    """Add a number to each passage's title, so that the page cannot share it between copies."""
    turns = []
    for turn in trajectory.turns:
        replies = []
        for reply in turn.observations:
            passages = tuple(replace(p, title=f"{p.title} {number}") for p in reply.passages)
            replies.append(replace(reply, passages=passages))
        turns.append(replace(turn, observations=tuple(replies)))
    return replace(trajectory, steps=tuple(turns))


def time_opening(report: Path) -> None:
    errors: list[object] = []
    with sync_playwright() as driver:
        offline = ["--host-resolver-rules=MAP * ~NOTFOUND"]
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"), args=offline)
        page = browser.new_page()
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
        folder = Path(temporary, "run")
        inflate(Path(sys.argv[1]), folder)
        command = [sys.executable, "-m", "stages.report", f"run_dir={folder}", *sys.argv[2:]]
        subprocess.run(command, check=True)
        time_opening(folder / "report.html")
