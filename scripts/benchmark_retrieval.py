"""Measures compressed search: its recall on real vectors, and a server's speed and memory at scale.

    python scripts/benchmark_retrieval.py recall data.corpus=... data.eval=...
    python scripts/benchmark_retrieval.py scale 2000000 data.corpus=... data.train=... data.eval=...

`scale` needs Linux, and 7 KB of temporary disk and memory for each of its vectors.
"""

import asyncio
import re
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx
import numpy as np
from retrieval_fixtures import write_large_set

from smartsearch.base import say, show_table
from smartsearch.base._console import use_terminal
from smartsearch.llm._tuning import allow_process_tuning
from smartsearch.retrieval._encoder import open_vectors
from smartsearch.retrieval._index import Index
from stages import _build as build
from stages._cli.loading import load_config
from stages._loaded import Loaded

K = 5
CLIENTS = 32
BASELINE_QUERIES = 64
COMPRESSED = "retriever.compress_above=0"
EXACT = f"retriever.compress_above={2**40}"


def index_of(overrides: Sequence[str]) -> Index:
    return build.index(load_config("index", overrides), Loaded())


def measure_recall(overrides: Sequence[str], questions: Sequence[str]) -> float:
    """Return the share of compressed search's hits that are as good as exact search's."""
    exact = index_of([*overrides, EXACT])
    truth, _ = exact.neighbours().search(exact.encoder.queries(questions), K)
    compressed = index_of([*overrides, COMPRESSED])
    found, _ = compressed.neighbours().search(compressed.query_encoder.queries(questions), K)
    # Scores are compared, because either of two equal passages is as good as the other.
    return float(np.mean(found >= truth[:, -1:] - 1e-6))


def unpageable_bytes(process: subprocess.Popen[str]) -> int:
    status = Path(f"/proc/{process.pid}/status").read_text()
    return 1024 * sum(map(int, re.findall(r"(?:RssAnon|RssShmem|VmSwap):\s+(\d+)", status)))


def time_import(overrides: Sequence[str]) -> tuple[float, int]:
    """Run an import. Return its seconds, and the peak of its memory that cannot be paged out."""
    start = time.perf_counter()
    peak = 0
    with subprocess.Popen([sys.executable, "-m", "stages.index", *overrides], text=True) as process:
        while process.returncode is None:
            peak = max(peak, unpageable_bytes(process))
            with suppress(subprocess.TimeoutExpired):
                process.wait(0.05)
    if process.returncode:
        sys.exit("The import failed.")
    return time.perf_counter() - start, peak


@contextmanager
def started(arguments: Sequence[str]) -> Iterator[tuple[subprocess.Popen[str], str, float]]:
    """Start a server. Yield it, its address, and the seconds until it had answered a query."""
    start = time.perf_counter()
    with subprocess.Popen(
        [sys.executable, *arguments], stdout=subprocess.PIPE, text=True
    ) as server:
        try:
            url = next(line for line in server.stdout or () if "http://" in line).split()[-1]
            asyncio.run(load(url, ["Is it ready?"]))
            yield server, url, time.perf_counter() - start
        finally:
            server.kill()


async def load(url: str, questions: Sequence[str]) -> tuple[float, float, float]:
    """Send the questions. Return the queries a second, and the P50 and P99 in milliseconds."""
    waiting = iter(questions)
    latencies = []

    async def client(web: httpx.AsyncClient) -> None:
        for question in waiting:
            start = time.perf_counter()
            body = {"queries": [question], "topk": K}
            reply = (await web.post(f"{url}/retrieve", json=body)).raise_for_status()
            assert len(reply.json()["result"][0]) == K
            latencies.append(1000 * (time.perf_counter() - start))

    async with httpx.AsyncClient(timeout=None, trust_env=False) as web:
        start = time.perf_counter()
        await asyncio.gather(*(client(web) for _ in range(CLIENTS)))
        rate = len(questions) / (time.perf_counter() - start)
    return rate, float(np.percentile(latencies, 50)), float(np.percentile(latencies, 99))


def measure_scale(size: int, overrides: list[str], questions: list[str], work: Path) -> None:
    """Import and serve made-up sets of two sizes, and compare the larger with a plain server."""
    real = index_of(overrides)
    real.build()
    vectors = open_vectors(real.folder.path / "vectors", len(real.store))
    rows = []
    memories = []
    for count in (size // 10, size):
        corpus, flat = write_large_set(work / str(count), real.store, vectors, count)
        settings = [*overrides, COMPRESSED, f"data.corpus={corpus}"]
        settings.append(f"retriever.index={corpus.parent / 'index'}")
        seconds, peak = time_import([*settings, f"retriever.prebuilt=[{flat}]"])
        serve = ("-m", "stages.serve", *settings, "port=0", "serve.cached_queries=0")
        with started(serve) as (server, url, ready):
            speed = asyncio.run(load(url, questions))
            memories.append(unpageable_bytes(server))
        rows.append((count, seconds, peak / 2**30, ready, memories[-1] / 2**30))
    show_table(["vectors", "import, s", "import, GiB", "ready, s", "server, GiB"], rows)
    say(f"Memory grows by {(memories[1] - memories[0]) / (size - size // 10):.0f} bytes a passage.")

    baseline = (str(Path(__file__).with_name("retrieval_fixtures.py")), str(flat), *settings)
    with started(baseline) as (_, url, _):
        baseline_speed = asyncio.run(load(url, questions[:BASELINE_QUERIES]))
    speeds = [("flat, one request at a time", *baseline_speed), ("stages.serve", *speed)]
    show_table([f"{CLIENTS} clients", "queries a second", "P50, ms", "P99, ms"], speeds)
    say(f"That is {speed[0] / baseline_speed[0]:.1f} times the baseline.")
    say(f"Recall@{K} at those settings: {measure_recall(settings, questions):.4f}")


def main(mode: str, arguments: Sequence[str]) -> None:
    overrides = list(arguments[1:] if mode == "scale" else arguments)
    splits = build.data(load_config("index", overrides), Loaded()).splits
    questions = list(dict.fromkeys(q.text for q in (*splits.eval, *splits.valid, *splits.train)))
    say(f"{len(questions)} distinct questions")
    say(f"Recall@{K} on the real vectors: {measure_recall(overrides, questions):.4f}")
    if mode == "scale":
        with TemporaryDirectory() as work:
            measure_scale(int(arguments[0]), overrides, questions, Path(work))


if __name__ == "__main__":
    use_terminal()
    allow_process_tuning()
    if sys.argv[1:2] not in (["recall"], ["scale"]):
        sys.exit(__doc__)
    main(sys.argv[1], sys.argv[2:])
