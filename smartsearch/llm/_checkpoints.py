"""Finds and identifies Hugging Face models, given as a folder or as a name on the hub."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import msgspec
import xxhash

from smartsearch.base import SmartSearchError, digest
from smartsearch.llm._tuning import tuned_imports
from smartsearch.runs._stored import read_versioned, write_json, write_whole

FORMAT = 1
_AS_TRAINED = "as_trained.hashes"
_CONTENT = (".safetensors", ".bin", ".json", ".jinja")


def load_pretrained(auto_class: str, model: str, **options: object) -> Any:
    """`auto_class` is a name in transformers, such as "AutoTokenizer"."""
    with tuned_imports(), _loading(model):
        import transformers

        return getattr(transformers, auto_class).from_pretrained(model, **options)


class Shape(msgspec.Struct, frozen=True):
    """What a model's config says of its size. Architectures with other names leave it at 0."""

    vocab_size: int = 0
    hidden_size: int = 0
    intermediate_size: int = 0
    num_hidden_layers: int = 0
    max_position_embeddings: int = 0
    num_attention_heads: int = 1
    num_key_value_heads: int = 0
    head_dim: int = 0
    num_experts: int = 0
    num_local_experts: int = 0
    moe_intermediate_size: int = 0
    full_attention_interval: int = 1
    tie_word_embeddings: bool = False
    reads_images: bool = False

    @property
    def _widths(self) -> tuple[int, int]:
        """Of a layer's queries, and of its keys."""
        head = self.head_dim or self.hidden_size // self.num_attention_heads
        return head * self.num_attention_heads, head * (
            self.num_key_value_heads or self.num_attention_heads
        )

    @property
    def parameters(self) -> int:
        """An estimate."""
        experts = self.num_experts or self.num_local_experts or 1
        layer = 2 * sum(self._widths) + 3 * experts * (
            self.moe_intermediate_size or self.intermediate_size
        )
        words = self.vocab_size * (2 - self.tie_word_embeddings)
        return self.hidden_size * (words + self.num_hidden_layers * layer)

    @property
    def cached_values(self) -> int:
        """The keys and values that a sampler keeps of one token."""
        return 2 * self._widths[1] * self.num_hidden_layers // self.full_attention_interval


def model_shape(model: str) -> Shape:
    """It fetches the config alone, and imports neither torch nor transformers."""
    from huggingface_hub import hf_hub_download

    with _loading(model):
        name = "config.json"
        path = Path(model, name) if _is_folder(model) else Path(hf_hub_download(model, name))
        settings = msgspec.json.decode(path.read_bytes(), type=dict[str, Any])
    settings |= (settings.get("text_config") or {}) | {"reads_images": "vision_config" in settings}
    return msgspec.convert(
        {k: v for k, v in settings.items() if isinstance(v, int)}, Shape, strict=False
    )


def trained_class(model: str) -> str:
    """A model that also reads images is kept whole, since vLLM cannot serve its text part alone."""
    return (
        "AutoModelForImageTextToText" if model_shape(model).reads_images else "AutoModelForCausalLM"
    )


@contextmanager
def _loading(model: str) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError) as error:
        raise SmartSearchError(f"Cannot load the model {model}: {error}") from error


def model_key(model: str) -> str:
    """A hub model's name, or a hash of a folder's content. It loads nothing."""
    if not _is_folder(model):
        return model
    files = sorted(path for path in Path(model).iterdir() if path.suffix in _CONTENT)
    hashes, earlier = map(_digest, files), _as_trained(Path(model))
    return digest([earlier.get(found, found) for found in hashes])


class _AsTrained(msgspec.Struct):
    format: int
    hashes: dict[str, str]


def _as_trained(folder: Path) -> dict[str, str]:
    return (
        read_versioned(folder / _AS_TRAINED, _AsTrained, FORMAT).hashes
        if is_exported(folder)
        else {}
    )


def is_exported(folder: Path) -> bool:
    return (folder / _AS_TRAINED).exists()


def rewrite_for_servers(path: Path, content: bytes) -> None:
    """The model keeps its key, so nothing is trained or scored again for what we never read."""
    if path.exists():
        if path.read_bytes() == content:
            return
        hashes, old = _as_trained(path.parent), _digest(path)
        hashes[xxhash.xxh3_128_hexdigest(content)] = hashes.get(old, old)
        write_json(path.with_name(_AS_TRAINED), _AsTrained(FORMAT, hashes))
    write_whole(path, [content])


def _digest(path: Path) -> str:
    about = path.stat()
    return _digest_once(path, (about.st_mtime_ns, about.st_ino))


def _is_folder(model: str) -> bool:
    folder = Path(model)
    if (folder / "config.json").is_file():
        return True
    if folder.exists() or model.startswith(("/", ".")) or model.count("/") > 1:
        raise SmartSearchError(f"{model} is not a model: there is no {folder / 'config.json'}")
    return False


@cache
def _digest_once(path: Path, _version: object) -> str:
    """Weights are large, and SHA-256 would take ten times as long."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, xxhash.xxh3_128).hexdigest()
