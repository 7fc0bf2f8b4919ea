"""Finds and identifies Hugging Face models, given as a folder or as a name on the hub."""

import hashlib
import shutil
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
_PROCESSOR_FILES = (
    "preprocessor_config.json",
    "processor_config.json",
    "video_preprocessor_config.json",
)
_ATTENTION_LAYERS = {"attention", "full_attention", "sliding_attention", "chunked_attention"}
# With these settings, a model changes its logits after the last layer.
_LOGIT_SCALES = ("logits_scaling", "logit_scale", "lm_head_multiplier")
_LOGIT_CAPS = ("final_logit_softcapping", "logits_soft_cap")


def load_pretrained(auto_class: str, model: str, **options: object) -> Any:
    """Load a model or a tokenizer through one of transformers' classes, such as "AutoTokenizer"."""
    with tuned_imports(), _loading(model):
        import transformers

        # The library prints nothing, so transformers' bar for loading weights is hidden.
        users_hook = transformers.logging.set_tqdm_hook(_hidden_bar)
        try:
            return getattr(transformers, auto_class).from_pretrained(model, **options)
        finally:
            transformers.logging.set_tqdm_hook(users_hook)


def _hidden_bar(make_bar: Any, arguments: tuple[Any, ...], options: dict[str, Any]) -> Any:
    return make_bar(*arguments, **{**options, "disable": True})


class Shape(msgspec.Struct, frozen=True):
    """A model's size, from its config. A field that the config calls by another name stays 0.

    A model `is_hybrid` if it has recurrent or convolution layers beside those of attention.
    """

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
    is_hybrid: bool = False
    rescales_logits: bool = False

    def window(self, wanted: int) -> int:
        """Return the `wanted` length of a context, or the model's longest if that is less."""
        return min(wanted, self.max_position_embeddings or wanted)

    def splits_over(self, gpus: int) -> bool:
        """Return whether vLLM can deal the heads out to this many GPUs. It copies scarce keys."""
        key_heads = self.num_key_value_heads or self.num_attention_heads
        keys_fit = key_heads % gpus == 0 or gpus % key_heads == 0
        return self.num_attention_heads % gpus == 0 and keys_fit

    @property
    def _head_size(self) -> int:
        return self.head_dim or self.hidden_size // self.num_attention_heads

    @property
    def _key_width(self) -> int:
        return self._head_size * (self.num_key_value_heads or self.num_attention_heads)

    @property
    def parameters(self) -> int:
        """An estimate of the number of parameters."""
        attention = 2 * (self._head_size * self.num_attention_heads + self._key_width)
        experts = self.num_experts or self.num_local_experts or 1
        feed_forward = 3 * experts * (self.moe_intermediate_size or self.intermediate_size)
        embeddings = self.vocab_size if self.tie_word_embeddings else 2 * self.vocab_size
        return self.hidden_size * (embeddings + self.num_hidden_layers * (attention + feed_forward))

    @property
    def cached_values(self) -> int:
        """How many numbers a sampler keeps for one token, as keys and values."""
        return 2 * self._key_width * self.num_hidden_layers // self.full_attention_interval


def model_shape(model: str) -> Shape:
    """Return a model's shape. Only its config is fetched, and PyTorch is not imported."""
    from huggingface_hub import hf_hub_download

    with _loading(model):
        name = "config.json"
        path = Path(model, name) if _is_folder(model) else Path(hf_hub_download(model, name))
        settings = msgspec.json.decode(path.read_bytes(), type=dict[str, Any])
    settings |= settings.get("text_config") or {}
    settings["reads_images"] = "vision_config" in settings
    settings["is_hybrid"] = not _ATTENTION_LAYERS.issuperset(settings.get("layer_types") or ())
    is_scaled = any(settings.get(name) not in (None, 1) for name in _LOGIT_SCALES)
    settings["rescales_logits"] = is_scaled or any(settings.get(name) for name in _LOGIT_CAPS)
    numbers = {name: value for name, value in settings.items() if isinstance(value, int)}
    return msgspec.convert(numbers, Shape, strict=False)


def trained_class(model: str) -> str:
    """Return the name of the transformers class that loads a model for training."""
    if model_shape(model).reads_images:  # vLLM cannot serve its text part alone, so it stays whole.
        return "AutoModelForImageTextToText"
    return "AutoModelForCausalLM"


def copy_processor(model: str, into: Path) -> None:
    """Copy the processor's files of a model that reads images. A server loads none without them."""
    from huggingface_hub import snapshot_download

    if not model_shape(model).reads_images:
        return
    folder = model
    if not _is_folder(model):
        with _loading(model):
            folder = snapshot_download(model, allow_patterns=list(_PROCESSOR_FILES))
    for name in _PROCESSOR_FILES:
        if Path(folder, name).exists():
            shutil.copyfile(Path(folder, name), into / name)


@contextmanager
def _loading(model: str) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError) as error:
        raise SmartSearchError(f"Cannot load the model {model}: {error}") from error


def model_key(model: str) -> str:
    """Return a hub model's name, or a hash of a folder's content as trained. Nothing is loaded."""
    if not _is_folder(model):
        return model
    files = sorted(path for path in Path(model).iterdir() if path.suffix in _CONTENT)
    as_trained = _as_trained(Path(model))
    return digest([as_trained.get(file_hash, file_hash) for file_hash in map(_digest, files)])


class _AsTrained(msgspec.Struct):
    format: int
    hashes: dict[str, str]


def _as_trained(folder: Path) -> dict[str, str]:
    """Map the hash of each file that an export rewrote to the hash that the file had before."""
    if not is_exported(folder):
        return {}
    return read_versioned(folder / _AS_TRAINED, _AsTrained, FORMAT).hashes


def is_exported(folder: Path) -> bool:
    return (folder / _AS_TRAINED).exists()


def rewrite_for_servers(path: Path, content: bytes) -> None:
    """Rewrite a model's file for servers, and keep the model's key so that no work is redone."""
    if path.exists():
        if path.read_bytes() == content:
            return
        hashes = _as_trained(path.parent)
        old = _digest(path)
        hashes[xxhash.xxh3_128_hexdigest(content)] = hashes.get(old, old)
        write_json(path.with_name(_AS_TRAINED), _AsTrained(FORMAT, hashes))
    write_whole(path, [content])


def _digest(path: Path) -> str:
    stat = path.stat()
    return _digest_once(path, version=(stat.st_mtime_ns, stat.st_ino))


@cache
def _digest_once(path: Path, version: object) -> str:
    """Hash a file once for each `version`. On large weights, SHA-256 takes ten times as long."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, xxhash.xxh3_128).hexdigest()


def _is_folder(model: str) -> bool:
    """Return whether `model` is a folder and not a hub's name. Raise at a path with no model."""
    folder = Path(model)
    if (folder / "config.json").is_file():
        return True
    if folder.exists() or model.startswith(("/", ".")) or model.count("/") > 1:
        raise SmartSearchError(f"{model} is not a model: there is no {folder / 'config.json'}")
    return False
