"""Compares a frozen model in int8 with the same in fp32, as each reads the start of a text file.

python scripts/benchmark_int8.py HuggingFaceTB/SmolLM3-3B notes.txt
"""

import argparse
import asyncio
import math
import time
from pathlib import Path
from statistics import fmean

import torch

from smartsearch.base import say, show_table
from smartsearch.base._console import use_terminal
from smartsearch.llm import Tokenizer
from smartsearch.llm._device import release_memory
from smartsearch.llm._local.sampler import LocalSampler
from smartsearch.llm._tuning import allow_process_tuning

_TOKENS = 400


def read(model: str, text: str, dtype: torch.dtype) -> tuple[list[float], float]:
    """Return the log-probs of the text's first tokens, and the tokens read in a CPU second."""
    tokenizer = Tokenizer(model)
    ids = tuple(tokenizer.encode(text)[:_TOKENS])
    sampler = LocalSampler(model, tokenizer, dtype=dtype)
    began = time.process_time()
    logprobs = asyncio.run(sampler.prompt_logprobs(ids))
    return logprobs, len(ids) / (time.process_time() - began)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("file", type=Path)
    arguments = parser.parse_args()
    text = arguments.file.read_text(encoding="utf-8")
    rows = []
    readings = []
    for dtype in (torch.int8, torch.float32):
        logprobs, speed = read(arguments.model, text, dtype)
        release_memory()
        rows.append([dtype, speed, math.exp(-fmean(logprobs))])
        readings.append(logprobs)
    show_table(["", "tokens a CPU second", "perplexity"], rows)
    gap = fmean(abs(rounded - exact) for rounded, exact in zip(*readings, strict=True))
    say(f"A token's log-prob differs by {gap:.3f} on average.")


if __name__ == "__main__":
    use_terminal()
    allow_process_tuning()
    main()
