"""An encoder on ONNX Runtime. It gives PyTorch's vectors, and starts without importing PyTorch."""

import os
import warnings
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import tokenizers
from filelock import FileLock
from numpy.typing import NDArray

from smartsearch.base import digest, say
from smartsearch.llm._checkpoints import model_key
from smartsearch.retrieval._encoder import Encoder, Vectors, padded
from smartsearch.runs._step import CachedStep, read_manifest

FORMAT = 1
_GRAPH = "encoder.onnx"
_TOKENIZER = "tokenizer.json"
_INPUTS = ["input_ids", "attention_mask"]
_TRACED = ["One text", "and a second one, which is longer"]
_CHECKED = ["Who?", "Is a graph right for texts that are unlike those that it was traced on?", "No"]


@dataclass(frozen=True)
class OnnxEncoder(Encoder):
    folder: Path = Path()

    @cached_property
    def _loaded(self) -> tuple[Any, Any]:
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # By default it reports to Microsoft.
        import onnxruntime

        options = onnxruntime.SessionOptions()
        # Spinning threads would take the cores from the search that follows.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        tokenizer = tokenizers.Tokenizer.from_file(str(self.folder / _TOKENIZER))
        tokenizer.no_padding()
        tokenizer.enable_truncation(self.max_tokens)
        return tokenizer, onnxruntime.InferenceSession(
            self.folder / _GRAPH, options, ["CPUExecutionProvider"]
        )

    def _tokenize(self, texts: list[str]) -> list[list[int]]:
        tokenizer, _ = self._loaded
        return [text.ids for text in tokenizer.encode_batch(texts)]

    def _states(self, tokens: NDArray[np.int64], mask: NDArray[np.int64]) -> Vectors:
        _, session = self._loaded
        return np.asarray(session.run(None, {"input_ids": tokens, "attention_mask": mask})[0])


def on_onnx(encoder: Encoder, cache: Path) -> Encoder:
    """Return the encoder's export, which is made once, or itself if the export differs from it."""
    key = (model_key(encoder.model), FORMAT)
    folder = cache / "encoders" / digest(key)
    step = CachedStep(folder, key)
    exported = OnnxEncoder(
        encoder.model,
        encoder.query_prefix,
        encoder.passage_prefix,
        encoder.max_tokens,
        folder=folder,
    )

    try:
        if not step.finished:
            folder.parent.mkdir(parents=True, exist_ok=True)
            with FileLock(folder.parent / ".lock"):
                if not step.finished:
                    draft = step.open()
                    _export(encoder, draft)
                    vectors = replace(exported, folder=draft).queries(_CHECKED)
                    is_right = np.allclose(vectors, encoder.queries(_CHECKED), atol=1e-4)
                    step.publish(format=FORMAT, is_right=is_right)
    except Exception as error:  # Neither library's errors have a common class.
        say(f"{encoder.model} stays on PyTorch, since its export failed: {error!s:.200}")
    manifest = read_manifest(folder)
    return exported if manifest and manifest.result["is_right"] else encoder


def _export(encoder: Encoder, folder: Path) -> None:
    import onnx
    import torch

    say(f"Exporting {encoder.model} for ONNX Runtime")
    tokenizer, network = encoder._loaded

    class States(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.network = network

        def forward(self, ids: torch.Tensor, mask: torch.Tensor) -> Any:
            return self.network(input_ids=ids, attention_mask=mask).last_hidden_state

    tokenizer.backend_tokenizer.save(str(folder / _TOKENIZER))
    example = tuple(map(torch.from_numpy, padded(encoder._tokenize(_TRACED))))
    axes = {name: {0: "texts", 1: "tokens"} for name in _INPUTS}
    with TemporaryDirectory(dir=folder) as work, warnings.catch_warnings(action="ignore"):
        traced = str(Path(work, _GRAPH))
        torch.onnx.export(
            States().eval(), example, traced, input_names=_INPUTS, dynamic_axes=axes, dynamo=False
        )
        # Weights in a file of their own are mapped, and not parsed.
        onnx.save(
            onnx.load(traced), folder / _GRAPH, save_as_external_data=True, location="weights"
        )
