"""Finds and identifies Hugging Face models, given as a folder or as a name on the hub."""

from functools import cache
from pathlib import Path
from typing import Any

from smartsearch.errors import SmartSearchError
from smartsearch.hashing import digest, file_digest

_CONTENT = (".safetensors", ".bin", ".json", ".jinja")


def load_pretrained(kind: Any, model: str, **options: object) -> Any:
    from smartsearch.llm.cpu_tuning import tune_cpu

    tune_cpu()
    try:
        return kind.from_pretrained(model, **options)
    except (OSError, ValueError) as error:
        raise SmartSearchError(f"Cannot load the model {model}: {error}") from error


def model_identity(model: str) -> str:
    """A hub model's name, or a hash of a folder's content. It loads nothing."""
    folder = Path(model)
    if (folder / "config.json").is_file():
        files = sorted(path for path in folder.iterdir() if path.suffix in _CONTENT)
        return digest([_digest_once(path, path.stat().st_mtime_ns) for path in files])
    if folder.exists() or model.startswith(("/", ".")) or model.count("/") > 1:
        raise SmartSearchError(f"{model} is not a model: there is no {folder / 'config.json'}")
    return model


@cache
def _digest_once(path: Path, _modified: int) -> str:
    return file_digest(path)
