"""What `benchmark_retrieval.py` measures on, and against: a large set, and a plain server."""

import struct
import sys
from pathlib import Path
from typing import Any

import faiss
import msgspec
import numpy as np
from fastapi import FastAPI

from smartsearch.base._console import use_terminal
from smartsearch.llm._tuning import allow_process_tuning
from smartsearch.retrieval._encoder import Vectors
from smartsearch.retrieval._store import PassageStore
from smartsearch.retrieval.server import listen, make_server, url_of
from stages import _build as build
from stages._cli.loading import load_config
from stages._loaded import Loaded

_CHUNK = 2**14


def write_large_set(
    folder: Path, store: PassageStore, real: Vectors, count: int
) -> tuple[Path, Path]:
    """Write a corpus and its flat FAISS index, in which each real passage has many relatives.

    A relative mixes a real vector with noise of the real vectors' covariance, so the set keeps
    their mean and covariance. Two relatives are as close as real nearest neighbours are.
    """
    random = np.random.default_rng(0)
    mean = real.mean(0)
    centred = real - mean
    directions = centred / np.linalg.norm(centred, axis=1, keepdims=True)
    sample = directions[random.choice(len(real), 1000)]
    similarities, _ = faiss.knn(sample, directions, 2, faiss.METRIC_INNER_PRODUCT)
    kinship = float(similarities[:, 1].mean())  # A vector's nearest neighbour is itself.
    _, spread, axes = np.linalg.svd(centred, full_matrices=False)
    colour = (spread[:, None] * axes * ((1 - kinship) / len(real)) ** 0.5).astype(np.float32)

    folder.mkdir()
    corpus = folder / "corpus.jsonl"
    flat = folder / "flat.index"
    width = real.shape[1]
    texts = store.contents(0, len(store))
    with corpus.open("wb") as passages, flat.open("wb") as vectors:
        vectors.write(struct.pack("<4siq", b"IxFI", width, count))
        # Two unused fields, "is trained", the metric, and the number of floats.
        vectors.write(struct.pack("<qq?iQ", 2**20, 2**20, True, 0, count * width))
        for start in range(0, count, _CHUNK):
            sources = random.integers(len(real), size=min(_CHUNK, count - start))
            noise = random.standard_normal((len(sources), len(colour)), np.float32) @ colour
            chunk = mean + kinship**0.5 * centred[sources] + noise
            vectors.write((chunk / np.linalg.norm(chunk, axis=1, keepdims=True)).tobytes())
            rows = [{"id": n, "contents": texts[s]} for n, s in enumerate(sources, start)]
            passages.write(msgspec.json.Encoder().encode_lines(rows))
    return corpus, flat


def serve_plainly(flat: str, overrides: list[str]) -> None:
    """Serve as Search-R1 does on a CPU: the flat index in memory, and one request at a time.

    It has our encoder and our passage store, so only the search and the batching differ.
    """
    index = build.index(load_config("index", overrides), Loaded())
    flat_index = faiss.read_index(flat)
    app = FastAPI()

    @app.post("/retrieve")
    async def retrieve(body: dict[str, Any]) -> dict[str, Any]:
        _, found = flat_index.search(index.encoder.queries(body["queries"]), body["topk"])
        return {"result": [[{"contents": index.store[r].contents} for r in rows] for rows in found]}

    with listen("127.0.0.1", 0) as listener:
        print(url_of(listener), flush=True)
        make_server(app).run([listener])


if __name__ == "__main__":
    use_terminal()
    allow_process_tuning()
    serve_plainly(sys.argv[1], sys.argv[2:])
