"""A run's scores on disk: `metrics.json`, and each entry's outcomes for paired comparisons."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import TypeVar

import msgspec

from smartsearch.base import digest
from smartsearch.base._parts import key_of
from smartsearch.evaluation._intervals import Difference
from smartsearch.evaluation._outcomes import Outcome
from smartsearch.evaluation._summary import Conditions, Scores, compare
from smartsearch.runs._migration import released_key
from smartsearch.runs._stored import our_json_path, our_path, read_json, read_versioned, write_json

FORMAT = 1
_ORDER = (
    "constant",
    "base",
    "sft",
    "dpo",
    "rl",
    "round",
    "climb",
    "model",
    "endpoint",
    "predictions",
    "teacher",
)
_Key = TypeVar("_Key")


class _Outcomes(msgspec.Struct):
    format: int
    outcomes: Sequence[Outcome]


@dataclass(frozen=True)
class Gain:
    """`after` against `before`."""

    before: str
    after: str
    differences: dict[str, Difference]

    @property
    def verdict(self) -> str:
        em = self.differences["em"]
        return ("better" if em.mean > 0 else "worse") if em.is_clear else "no clear difference"


@dataclass(frozen=True)
class Scoreboard:
    """An entry is named `[set/]model[+baseline]`, such as `rl` or `musique/rl+closed_book`.

    One that gives way to a score of other questions or conditions stays, with `@` and a tag.
    """

    folder: Path

    @property
    def path(self) -> Path:
        return our_json_path(self.folder / "metrics.json", dict[str, Scores])

    def entries(self) -> dict[str, Scores]:
        stored: dict[str, Scores] = read_json(self.path, dict[str, Scores])
        return {name: stored[name] for name in sorted(stored, key=_place)}

    def outcomes(self, name: str) -> Sequence[Outcome]:
        return read_versioned(self._outcomes_file(name), _Outcomes, FORMAT).outcomes

    def save(self, name: str, scores: Scores, outcomes: Sequence[Outcome]) -> None:
        stored, earlier = read_json(self.path), self.entries().get(name)
        if earlier and not _supersedes(scores, earlier):
            stored[kept := f"{name}@{_tag(earlier)}"] = stored[name]
            if self._outcomes_file(name).exists():
                write_json(self._outcomes_file(kept), _Outcomes(FORMAT, self.outcomes(name)))
            write_json(self.path, stored)
        stored.pop(f"{name}@{_tag(scores)}", None)
        write_json(self._outcomes_file(name), _Outcomes(FORMAT, outcomes))
        write_json(self.path, {**stored, name: scores})

    def hash_condition(self, name: str, *parts: object) -> str:
        """Return the parts' hash for `Conditions`. Scores with their old hash are restamped."""
        keys = [key_of(part) for part in parts]
        current, old_keys = digest(*keys), released_key(name, keys)
        released = digest(*old_keys) if isinstance(old_keys, list) else None
        stored = read_json(self.path)
        outdated = [
            (conditions, field)
            for conditions in (scores.get("conditions", {}) for scores in stored.values())
            for field in conditions
            if conditions[field] == released
        ]
        for conditions, field in outdated:
            conditions[field] = current
        if outdated:
            write_json(self.path, stored)
        return current

    def forget(self, model: str) -> None:
        stored = read_json(path := self.path)
        if kept := {n: s for n, s in stored.items() if model_of(n).partition("_")[0] != model}:
            write_json(path, kept)
        else:
            path.unlink(missing_ok=True)

    def gains(self, entries: Mapping[str, Scores]) -> Iterator[Gain]:
        """Each model against the one before it, and against its own baselines, in one setting."""
        settings = dict.fromkeys(filter(None, (s.conditions.setting for s in entries.values())))
        alike = (
            {n: s for n, s in entries.items() if s.conditions.setting in (None, setting)}
            for setting in list(settings) or [""]
        )
        for before, after in dict.fromkeys(pair for group in alike for pair in _pairs(group)):
            yield Gain(before, after, compare(self.outcomes(before), self.outcomes(after)))

    def _outcomes_file(self, name: str) -> Path:
        folder = our_path(self.folder / "outcomes", Path.is_dir)
        return our_json_path(folder / f"{name}.json", _Outcomes, FORMAT)


def model_of(entry: str) -> str:
    return re.split("[+@]", entry.rpartition("/")[2])[0]


def is_yardstick(entry: str) -> bool:
    """The floor or the ceiling, and no model."""
    return model_of(entry) in ("constant", "teacher")


def is_latest(entry: str) -> bool:
    return "@" not in entry.rpartition("/")[2]


def by_corpus(entries: Mapping[_Key, Scores]) -> dict[str, dict[_Key, Scores]]:
    """The entries of each corpus, under words for a heading. One that names none is in each."""
    corpora = list(dict.fromkeys(filter(None, (s.conditions.corpus for s in entries.values()))))
    if len(corpora) < 2:
        return {"": dict(entries)}
    return {
        f", with corpus {corpus[:6]}": {
            key: s for key, s in entries.items() if s.conditions.corpus in (None, corpus)
        }
        for corpus in corpora
    }


def _supersedes(scores: Scores, earlier: Scores) -> bool:
    if earlier.conditions == Conditions():  # It names none, so its figures must tell.
        return (earlier.questions, earlier.em, earlier.f1) == (
            scores.questions,
            scores.em,
            scores.f1,
        )
    return _key(earlier) == _key(scores)


def _key(scores: Scores) -> str:
    return digest(scores.questions, scores.conditions.tested, scores.conditions.setting)[:6]


def _tag(scores: Scores) -> str:
    name = re.sub(r"[^\w.]+", "-", scores.conditions.name)[-30:].strip("-.")
    return f"{name}-{_key(scores)}" if name else _key(scores)


def _pairs(entries: Mapping[str, Scores]) -> Iterator[tuple[str, str]]:
    models = [name for name in entries if "+" not in name and not is_yardstick(name)]
    yield from pairwise(models)
    # A replaced model must not stand between a stage and the one that it began from.
    yield from pairwise(filter(is_latest, models))
    for name in models:
        if name.rpartition("/")[2] == "rl" and (sft := name.removesuffix("rl") + "sft") in entries:
            yield sft, name
    by_source = {(model_of(name), entries[name].conditions.name): name for name in models}
    for name, scores in entries.items():
        if "+" in name and (model := by_source.get((model_of(name), scores.conditions.name))):
            yield name, model


def _place(entry: str) -> tuple[str, int, bool, str, bool]:
    model = model_of(entry).partition("_")[0]  # A climb's are like `round_01_rl`.
    rank = _ORDER.index(model) if model in _ORDER else len(_ORDER)
    return (
        entry.rpartition("/")[0],
        rank,
        "+" not in entry,
        entry.partition("@")[0],
        is_latest(entry),
    )
