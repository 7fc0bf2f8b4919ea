"""How synthesis grows with the corpus, and how often the loop filter flags real logs.

python scripts/benchmark_synthesis.py scale 5000
python scripts/benchmark_synthesis.py loops traces=[log.jsonl,rollouts.txt]
"""

import json
import random
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmark_memory import peak_mib

from judge._screening import has_loop, written_text
from smartsearch.base import say, show_table
from smartsearch.base._console import use_terminal
from smartsearch.llm._tuning import allow_process_tuning
from stages import _build as build
from stages._cli.loading import load_config
from stages._loaded import Loaded


def write_pages(path: Path, count: int) -> None:
    """Write pages that each have one fact, and links to the next page, a random one and a hub."""
    chance = random.Random(0)
    with path.open("w") as file:
        for n in range(count):
            links = [f"Place{other}" for other in ((n + 1) % count, chance.randrange(count), 0)]
            facts = [*zip(("neighbour", "rival", "capital"), links, strict=True), ("code", f"c{n}")]
            text = " ".join(f"Its {relation} is {value}." for relation, value in facts)
            row = {"title": f"Place{n}", "text": text, "links": links, "facts": facts}
            print(json.dumps(row), file=file)


def synthesize(pages: int) -> tuple[int, float, int]:
    """Return the number of pages, and the seconds and peak MiB that their synthesis takes."""
    with TemporaryDirectory() as folder:
        path = Path(folder, "pages.jsonl")
        write_pages(path, pages)
        began = time.perf_counter()
        mib = peak_mib("stages.synthesize", f"data.pages={path}")
        return pages, time.perf_counter() - began, mib


def count_loops(overrides: list[str]) -> None:
    traces = build.logs(load_config("grade", overrides), Loaded()).traces
    flagged = [t.trajectory.id for t in traces if has_loop(written_text(t.trajectory))]
    say(f"{len(flagged)} of {len(traces)} trajectories are flagged: {flagged}")


if __name__ == "__main__":
    use_terminal()
    allow_process_tuning()
    if sys.argv[1] == "scale":
        pages = int(sys.argv[2])
        show_table(["pages", "seconds", "peak MiB"], [synthesize(pages), synthesize(10 * pages)])
    else:
        count_loops(sys.argv[2:])
