"""What the scripted teacher thinks before it acts. It states only what has been shown."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from smartsearch.base._parts import Part
from smartsearch.base._text import bare_title, normalize_words
from smartsearch.data._evidence import HopProgress
from smartsearch.records import Hop, Question, Round, Trajectory

_YEAR = re.compile(r"\b\d{3,4}\b")


def thought(question: Question, rounds: Sequence[Round], reasons: bool) -> str:
    """Return what the teacher will do next. If it `reasons`, the facts just read come first."""
    evidence = HopProgress(question, rounds, by_chain=reasons)
    hop = evidence.next_hop
    intent = f"I need the {hop.relation or 'next fact'}." if hop else "I have the answer."
    if not reasons:
        return intent
    newly_closed = evidence.closed - HopProgress(question, rounds[:-1]).closed
    read = [question.hops[number] for number in sorted(newly_closed)]
    facts = [f"The {fact.relation or 'fact'} is {fact.answer}." for fact in read]
    if hop is None:
        intent = _comparison(question) or intent
    return " ".join([*facts, intent])


@dataclass(frozen=True)
class ScriptedThoughts(Part):
    """Writes the scripted teacher's thought for the turn that follows a trajectory."""

    questions: Mapping[str, Question] = field(compare=False)
    reasons: bool

    def __call__(self, before: Trajectory) -> str:
        return thought(self.questions[before.question_id], before.rounds, self.reasons)


def teacher_note(question: Question, rounds: Sequence[Round]) -> str:
    """Return the teacher's note: the facts that later hops still need, or that end a chain."""
    hops = question.hops
    evidence = HopProgress(question, rounds)
    facts = []
    for number in sorted(evidence.closed):
        hop = hops[number]
        relation = hop.relation or "fact"
        dependents = [n for n, later in enumerate(hops) if number in later.depends_on]
        if not dependents:
            facts.append(f"The {relation} of {evidence.subject(hop)} is {hop.answer.strip()}.")
        elif not evidence.closed.issuperset(dependents):
            value = f"{hops[dependents[0]].qualifier} {hop.answer}".strip()
            facts.append(f"The {relation} is {value}.")
    return " ".join(facts) or "Nothing is known."


def _chain_ends(hops: Sequence[Hop]) -> dict[str, list[Hop]]:
    """Return the last hops of the chains, under the subject from which each chain starts."""
    needed = {number for hop in hops for number in hop.depends_on}
    ends: dict[str, list[Hop]] = {}
    for number, end in enumerate(hops):
        if number not in needed:
            start = end
            while start.depends_on:
                start = hops[start.depends_on[0]]
            ends.setdefault(start.subject, []).append(end)
    return ends


def _comparison(question: Question) -> str:
    """Compare the values of two chains that end in the same relations. Otherwise return ""."""
    sides = _chain_ends(question.hops)
    relations = [{end.relation for end in ends} for ends in sides.values()]
    if len(sides) != 2 or relations[0] != relations[1]:
        return ""
    numbers = {name: _number(ends) for name, ends in sides.items()}
    is_ordered = None not in numbers.values() and len(set(numbers.values())) == 2
    values = {
        name: str(numbers[name]) if is_ordered else " and ".join(end.answer for end in ends)
        for name, ends in sides.items()
    }
    listed = ", ".join(f"{value} for {name}" for name, value in values.items())
    answer = normalize_words(bare_title(question.answers[0]))
    if answer in ("yes", "no"):  # "American" and "United States" are the same, as the answer says.
        is_same = answer == "yes" or len(set(values.values())) == 1
        return f"{listed}. They {'are the same' if is_same else 'differ'}."
    named = [name for name in sides if normalize_words(bare_title(name)) == answer]
    if not is_ordered or len(named) != 1:
        return f"{listed}."
    (winner,) = named
    is_greater = int(values[winner]) == max(map(int, values.values()))
    if len(sides[winner]) == 1:
        word = "later" if is_greater else "earlier"
    else:
        word = "longer" if is_greater else "shorter"
    return f"{listed}. The {word} is {values[winner]} for {winner}."


def _number(ends: Sequence[Hop]) -> int | None:
    """Return one date's year, or the years between two dates."""
    matches = [_YEAR.search(end.answer) for end in ends]
    years = [int(match[0]) for match in matches if match]
    if len(years) != len(ends) or len(years) > 2:
        return None
    return years[0] if len(years) == 1 else abs(years[0] - years[1])
