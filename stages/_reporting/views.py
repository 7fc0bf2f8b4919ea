"""What the report's trajectory browser is given. `templates/browser.js` reads these shapes."""

from itertools import groupby

from msgspec import Struct

from smartsearch.llm import Tokenizer
from smartsearch.records import Passage, Reward

_PASSAGE_CHARACTERS = 600
_MASKED_CHARACTERS = 160


class SearchView(Struct, omit_defaults=True):
    """`passages` are places in `Shelf.passages`."""

    query: str
    status: str
    explanation: str
    passages: list[int]
    thought: str = ""
    probability: float | None = None
    rewritten: bool = False


class TrajectoryView(Struct, omit_defaults=True):
    """`tokens` is the trainer's sequence, in stretches of text that were trained or were not."""

    label: str
    searches: list[SearchView]
    answer: str | None = None
    correct: bool | None = None
    ending: str = ""
    reward: Reward | None = None
    tokens: list[tuple[str, bool]] = []


class Case(Struct, omit_defaults=True):
    """One trajectory, an original and its branch from the search `fork` on, or an RL group."""

    stage: str
    question: str
    members: list[TrajectoryView]
    gold: tuple[str, ...] = ()
    note: str = ""
    fork: int | None = None


class Shelf:
    """Holds each passage once, however many searches show it."""

    def __init__(self) -> None:
        self._places: dict[tuple[str, str], int] = {}

    def place(self, passage: Passage) -> int:
        text = passage.text[:_PASSAGE_CHARACTERS] + "…" * (len(passage.text) > _PASSAGE_CHARACTERS)
        return self._places.setdefault((passage.title, text), len(self._places))

    @property
    def passages(self) -> list[tuple[str, str]]:
        return list(self._places)


def stretches(tokenizer: Tokenizer, ids: list[int], mask: list[int]) -> list[tuple[str, bool]]:
    """Masked text is shortened, because the passages are shown elsewhere."""
    runs = groupby(zip(ids, mask, strict=True), key=lambda pair: bool(pair[1]))
    texts = ((tokenizer.decode([token for token, _ in run]), trained) for trained, run in runs)
    return [(text if trained else _abridge(text), trained) for text, trained in texts]


def _abridge(text: str) -> str:
    half = _MASKED_CHARACTERS // 2
    return text if len(text) <= _MASKED_CHARACTERS else f"{text[:half]} … {text[-half:]}"
