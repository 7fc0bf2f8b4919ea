"""A run's scores on disk: `metrics.json`, and each entry's outcomes for paired comparisons."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import msgspec

from smartsearch.base import digest
from smartsearch.base._parts import key_of
from smartsearch.evaluation._intervals import Difference
from smartsearch.evaluation._outcomes import Outcome
from smartsearch.evaluation._rules import EXACT_MATCH, HANDED_RECALL, Rule
from smartsearch.evaluation._summary import Conditions, Scores, compare, verdict_on
from smartsearch.runs._migration import released_key
from smartsearch.runs._stored import our_json_path, our_path, read_json, read_versioned, write_json

FORMAT = 1
_ORDER = (
    "constant",
    "plain",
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


class _Outcomes(msgspec.Struct):
    format: int
    outcomes: Sequence[Outcome]


@dataclass(frozen=True)
class Gain:
    """How far the entry `after` is above the entry `before`, as `compare` gives it.

    Both were scored by `rule`.
    """

    before: str
    after: str
    differences: dict[str, Difference]
    rule: Rule

    @property
    def headline(self) -> Rule:
        """What decides between the two: handed recall for searchers, and otherwise their rule."""
        return HANDED_RECALL if HANDED_RECALL.figure in self.differences else self.rule

    @property
    def verdict(self) -> str:
        """The gain in words."""
        return verdict_on(self.differences[self.headline.figure])


@dataclass(frozen=True)
class Scoreboard:
    """The scores in a run's folder, in entries named like `rl` or `musique/rl+closed_book`.

    When a name is scored on other questions, conditions or rules, its earlier entry stays as
    `name@tag`.
    """

    folder: Path

    @property
    def path(self) -> Path:
        return our_json_path(self.folder / "metrics.json", dict[str, Scores])

    def entries(self) -> dict[str, Scores]:
        stored: dict[str, Scores] = read_json(self.path, dict[str, Scores])
        return {name: stored[name] for name in sorted(stored, key=_sort_key)}

    def outcomes(self, name: str) -> Sequence[Outcome]:
        return read_versioned(self._outcomes_file(name), _Outcomes, FORMAT).outcomes

    def save(self, name: str, scores: Scores, outcomes: Sequence[Outcome]) -> None:
        stored = read_json(self.path)
        earlier = self.entries().get(name)
        if earlier and not _supersedes(scores, earlier):
            tagged = f"{name}@{_tag(earlier)}"
            stored[tagged] = stored[name]
            if self._outcomes_file(name).exists():
                write_json(self._outcomes_file(tagged), _Outcomes(FORMAT, self.outcomes(name)))
            write_json(self.path, stored)
        stored.pop(f"{name}@{_tag(scores)}", None)
        write_json(self._outcomes_file(name), _Outcomes(FORMAT, outcomes))
        write_json(self.path, {**stored, name: scores})

    def hash_condition(self, name: str, *parts: object) -> str:
        """Return the parts' hash for `Conditions`. Scores with their old hash are restamped."""
        keys = [key_of(part) for part in parts]
        current = digest(*keys)
        old_keys = released_key(name, keys)
        released = digest(*old_keys) if isinstance(old_keys, list) else None
        stored = read_json(self.path)
        restamped = False
        for scores in stored.values():
            conditions = scores.get("conditions", {})
            for field in conditions:
                if conditions[field] == released:
                    conditions[field] = current
                    restamped = True
        if restamped:
            write_json(self.path, stored)
        return current

    def forget(self, stage: str) -> None:
        """Remove the entries of a stage's models."""
        path = self.path
        kept = {name: entry for name, entry in read_json(path).items() if _stage_of(name) != stage}
        if kept:
            write_json(path, kept)
        else:
            path.unlink(missing_ok=True)

    def gains(self, entries: Mapping[str, Scores]) -> Iterator[Gain]:
        """Compare each model with the one before it and its baselines, by one setting and rule."""
        settings = [scores.conditions.setting for scores in entries.values()]
        rules = dict.fromkeys(scores.rule for scores in entries.values())
        pairs: list[tuple[str, str]] = []
        for setting in dict.fromkeys(filter(None, settings)) or [""]:
            alike = {n: s for n, s in entries.items() if s.conditions.setting in (None, setting)}
            for rule in rules:
                pairs += _pairs({name: s for name, s in alike.items() if s.rule == rule})
        for before, after in dict.fromkeys(pairs):
            differences = compare(self.outcomes(before), self.outcomes(after))
            yield Gain(before, after, differences, entries[after].rule)

    def _outcomes_file(self, name: str) -> Path:
        folder = our_path(self.folder / "outcomes", Path.is_dir)
        return our_json_path(folder / f"{name}.json", _Outcomes, FORMAT)


def model_of(entry: str) -> str:
    """Return an entry's name without its set, baseline and tag."""
    return re.split("[+@]", entry.rpartition("/")[2])[0]


def _stage_of(entry: str) -> str:
    return model_of(entry).partition("_")[0]  # A climb's models are named like `round_01_rl`.


def is_yardstick(entry: str) -> bool:
    """Return whether the entry is the floor or the ceiling of the scores, and not a model."""
    return model_of(entry) in ("constant", "plain", "teacher")


def is_latest(entry: str) -> bool:
    return "@" not in entry.rpartition("/")[2]


def _supersedes(scores: Scores, earlier: Scores) -> bool:
    """Return whether both score the same thing, so that the earlier entry need not be kept."""
    if earlier.conditions == Conditions():  # With no conditions recorded, the figures must tell.
        same_figures = earlier.em == scores.em and earlier.f1 == scores.f1
        return same_figures and earlier.questions == scores.questions
    is_same_rule = earlier.conditions.rule in (None, scores.rule)
    return is_same_rule and _what_was_scored(earlier) == _what_was_scored(scores)


def _what_was_scored(scores: Scores) -> tuple[str | None, ...]:
    return scores.questions, scores.conditions.tested, scores.conditions.setting


def _short_hash(scores: Scores) -> str:
    rule = [] if scores.rule == EXACT_MATCH else [scores.rule]
    return digest(*_what_was_scored(scores), *rule)[:6]


def _tag(scores: Scores) -> str:
    name = re.sub(r"[^\w.]+", "-", scores.conditions.name)[-30:].strip("-.")
    return f"{name}-{_short_hash(scores)}" if name else _short_hash(scores)


def _pairs(entries: Mapping[str, Scores]) -> Iterator[tuple[str, str]]:
    """Yield the names of the entries to compare, as `before` and `after`. Some come twice."""
    models = [name for name in entries if "+" not in name and not is_yardstick(name)]
    yield from pairwise(models)
    # A replaced model must not stand between a stage and the one that it began from.
    yield from pairwise(filter(is_latest, models))
    for name in models:
        sft = name.removesuffix("rl") + "sft"
        if name.rpartition("/")[2] == "rl" and sft in entries:
            yield sft, name
    for plain in entries:
        if model_of(plain) == "plain" and is_latest(plain):
            yield from ((plain, name) for name in models)
    # The scripted teacher, which has no name, reads the gold hops. A model is a fair rival.
    if "teacher" in entries and entries["teacher"].conditions.name:
        if "plain" in entries:
            yield "plain", "teacher"
        students = list(filter(is_latest, models))
        if students:
            yield "teacher", students[-1]
    by_source = {(model_of(name), entries[name].conditions.name): name for name in models}
    for name, scores in entries.items():
        source = (model_of(name), scores.conditions.name)
        if "+" in name and source in by_source:
            yield name, by_source[source]


def _sort_key(entry: str) -> tuple[str, int, bool, str, bool]:
    """Sort by set and then by stage. A model follows its baselines and its earlier entries."""
    set_name = entry.rpartition("/")[0]
    stage = _stage_of(entry)
    rank = _ORDER.index(stage) if stage in _ORDER else len(_ORDER)
    return set_name, rank, "+" not in entry, entry.partition("@")[0], is_latest(entry)
