"""How an audit's time and memory grow with its log, and what an index's update saves.

    python scripts/benchmark_audit.py corpus.jsonl

The judge is off, so that its time cannot hide the rest.
"""

import json
import os
import random
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from smartsearch.base import show_table
from smartsearch.base._console import use_terminal
from smartsearch.runs._stored import write_json_lines

_SEARCHES = 4
_DOCUMENTS = 1000


def measure(label: str, *command: str) -> tuple[str, float, int]:
    """Run a command, and return a row of the label, its seconds, and its peak memory in MiB."""
    began = time.perf_counter()
    with subprocess.Popen([sys.executable, "-m", *command], stdout=subprocess.DEVNULL) as child:
        _, status, usage = os.wait4(child.pid, 0)
    if status:
        sys.exit(f"{command[0]} failed.")
    return label, time.perf_counter() - began, usage.ru_maxrss // 1024


def conversation(number: int, texts: Sequence[str]) -> dict[str, object]:
    draw = random.Random(number)
    known = draw.sample(texts, 12)
    messages: list[object] = [{"role": "user", "content": f"Question {number}?"}]
    for step in range(_SEARCHES):
        call = {"function": {"name": "search", "arguments": {"query": f"query {step}"}}}
        found = json.dumps([{"contents": text} for text in draw.sample(known, 3)])
        messages += [
            {"role": "assistant", "tool_calls": [call]},
            {"role": "tool", "content": found},
        ]
    return {"messages": [*messages, {"role": "assistant", "content": "So."}], "model": number % 3}


def main(texts: Sequence[str], work: Path) -> None:
    rows = []
    for queries in (10_000, 100_000):
        log = work / f"{queries}.jsonl"
        write_json_lines(log, (conversation(n, texts) for n in range(queries // _SEARCHES)))
        audit = ["judge.grade", f"traces={log}", f"run_dir={work / str(queries)}"]
        rows.append(measure(f"{queries:,} queries", *audit, "judge.rounds=false"))

    folder = work / "documents"
    folder.mkdir()
    for number in range(_DOCUMENTS):
        (folder / f"{number}.md").write_text("\n\n".join(texts[3 * number : 3 * number + 3]))
    index = [
        "stages.index",
        f"data.corpus={folder}",
        f"retriever.index={work / 'index'}",
        f"cache_dir={work}",
        "retriever.encoder=intfloat/e5-small-v2",
    ]
    rows.append(measure(f"an index of {_DOCUMENTS:,} files", *index))
    (folder / "0.md").write_text(texts[-1])
    rows.append(measure("its update after one changed", *index))
    show_table(["", "seconds", "MiB"], rows)


if __name__ == "__main__":
    use_terminal()
    with TemporaryDirectory() as temporary, Path(sys.argv[1]).open() as corpus:
        main([json.loads(line)["contents"] for line in corpus], Path(temporary))
