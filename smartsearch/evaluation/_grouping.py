"""Sorts scores into the groups that may share a table: one corpus, and one rule for answers."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from smartsearch.evaluation._rules import HANDED_RECALL, Rule
from smartsearch.evaluation._summary import Scores

Key = TypeVar("Key")
RULES_DIFFER = (
    "These scores were made by different rules, so they stand apart and are not compared. To "
    "compare them, score each again with the same correctness= and the same judge."
)


@dataclass(frozen=True)
class ScoreGroup(Generic[Key]):
    """Scores that can be compared. `headline` is the rule whose figure comes first.

    `corpus` and `scored_by` are words for a heading.
    """

    entries: dict[Key, Scores]
    rule: Rule
    headline: Rule
    corpus: str
    scored_by: str


def headline_of(rows: Sequence[Scores]) -> Rule:
    """Return what leads a table of one rule's scores: that rule, or searchers' handed recall."""
    if any(scores.handed_recall is not None for scores in rows):
        return HANDED_RECALL
    return rows[0].rule


def rule_names(rules: Iterable[Rule]) -> dict[Rule, str]:
    """Return a distinct name for each rule. Two servers may each have a model of the same name."""
    distinct = list(dict.fromkeys(rules))
    names = {}
    for rule in distinct:
        has_namesake = sum(other.name == rule.name for other in distinct) > 1
        names[rule] = f"{rule.name} ({rule.key[:6]})" if has_namesake else rule.name
    return names


def comparable_groups(entries: Mapping[Key, Scores]) -> Iterator[ScoreGroup[Key]]:
    """Yield the entries of each rule on each corpus. All were scored on the same questions."""
    # The best constant answer has only an EM, and is no reason to make a table of that rule.
    deciding = [scores for scores in entries.values() if scores.answer is None]
    names = rule_names(scores.rule for scores in deciding or entries.values())
    for rule, name in names.items():
        of_rule = {key: scores for key, scores in entries.items() if scores.rule == rule}
        for corpus, comparable in _by_corpus(of_rule).items():
            headline = headline_of(list(comparable.values()))
            scored_by = name
            if headline != rule:
                has_own_figure = rule.figure == "accuracy"
                scored_by = f"{headline.name} and {name}" if has_own_figure else headline.name
            yield ScoreGroup(comparable, rule, headline, corpus, scored_by)


def _by_corpus(entries: Mapping[Key, Scores]) -> dict[str, dict[Key, Scores]]:
    """Group entries by corpus, under words for a heading. One with no corpus is in every group."""
    corpora = list(dict.fromkeys(filter(None, (s.conditions.corpus for s in entries.values()))))
    if len(corpora) < 2:
        return {"": dict(entries)}
    return {
        f", with corpus {corpus[:6]}": {
            key: s for key, s in entries.items() if s.conditions.corpus in (None, corpus)
        }
        for corpus in corpora
    }
