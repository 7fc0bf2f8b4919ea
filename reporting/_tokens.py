"""The text that a trainer saw, in stretches that were trained or masked."""

from collections.abc import Iterable, Sequence
from itertools import groupby
from pathlib import Path

from reporting._settings import TrainingSettings
from reporting._views import Stretch
from smartsearch.agent import Model, TokenSequence
from smartsearch.runs import STAGES

_MASKED_CHARACTERS = 160


def model_of(stage: str, folder: Path, settings: TrainingSettings | None) -> Model | None:
    """Return the stage's model, or an earlier stage's while this one is still training."""
    if settings is None:
        return None
    for name in reversed(STAGES[: STAGES.index(stage) + 1]):
        path = folder / name / "model"
        if path.is_dir():
            return settings.load_model(str(path))
    return None


def all_stretches(model: Model, sequences: Iterable[TokenSequence]) -> list[Stretch]:
    found = []
    for sequence in sequences:
        found += stretches(model, sequence.ids, sequence.mask)
    return found


def stretches(model: Model, ids: Sequence[int], mask: Sequence[int]) -> list[Stretch]:
    """Decode a sequence. Masked text is shortened, because the passages are shown elsewhere."""
    found = []
    for is_trained, tokens in groupby(zip(ids, mask, strict=True), key=lambda pair: bool(pair[1])):
        text = model.tokenizer.decode([token for token, _ in tokens])
        if not is_trained and len(text) > _MASKED_CHARACTERS:
            half = _MASKED_CHARACTERS // 2
            text = f"{text[:half]} … {text[-half:]}"
        found.append((text, is_trained))
    return found
