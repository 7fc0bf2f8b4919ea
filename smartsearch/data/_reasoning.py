"""What the scripted teacher thinks before it acts. It states only what has been shown."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from smartsearch.base._parts import Part
from smartsearch.base._text import bare_title, normalize_words
from smartsearch.data._evidence import Evidence
from smartsearch.records import Hop, Question, Round, Trajectory

_YEAR = re.compile(r"\b\d{3,4}\b")


def thought(question: Question, rounds: Sequence[Round], reasons: bool) -> str:
    """What it will do next. If it `reasons`, the facts that it has just read come first."""
    evidence = Evidence(question, rounds, by_chain=reasons)
    hop = evidence.next_hop
    intent = f"I need the {hop.relation or 'next fact'}." if hop else "I have the answer."
    if not reasons:
        return intent
    read = (
        question.hops[n] for n in sorted(evidence.closed - Evidence(question, rounds[:-1]).closed)
    )
    facts = [f"The {fact.relation or 'fact'} is {fact.answer}." for fact in read]
    return " ".join([*facts, (hop is None and _comparison(question)) or intent])


@dataclass(frozen=True)
class ScriptedThoughts(Part):
    """Writes the scripted teacher's thought for the turn that follows a trajectory."""

    questions: Mapping[str, Question] = field(compare=False)
    reasons: bool

    def __call__(self, before: Trajectory) -> str:
        return thought(self.questions[before.question_id], before.rounds, self.reasons)


def note_of(question: Question, rounds: Sequence[Round]) -> str:
    """The facts that an open hop needs, and those that end a chain."""
    hops, closed = question.hops, Evidence(question, rounds).closed
    facts = []
    for number in sorted(closed):
        users = [n for n, hop in enumerate(hops) if number in hop.depends_on]
        if not (users and closed.issuperset(users)):
            value = " ".join([*(hops[n].qualifier for n in users[:1]), hops[number].answer])
            whose = "" if users else f" of {Evidence(question, ()).subject(hops[number])}"
            facts.append(f"The {hops[number].relation or 'fact'}{whose} is {value.strip()}.")
    return " ".join(facts) or "Nothing is known."


def _comparison(question: Question) -> str:
    """Where two chains of hops end in the same relation, each one's value, and how they compare."""
    hops, sides = question.hops, dict[str, list[Hop]]()
    needed = {number for hop in hops for number in hop.depends_on}
    for end in (hop for number, hop in enumerate(hops) if number not in needed):
        root = end
        while root.depends_on:
            root = hops[root.depends_on[0]]
        sides.setdefault(root.subject, []).append(end)
    if len(sides) != 2 or len({frozenset(e.relation for e in s) for s in sides.values()}) > 1:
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
    words = ("earlier", "later") if len(sides[named[0]]) == 1 else ("shorter", "longer")
    is_greater = int(values[named[0]]) == max(map(int, values.values()))
    return f"{listed}. The {words[is_greater]} is {values[named[0]]} for {named[0]}."


def _number(ends: Sequence[Hop]) -> int | None:
    """One date's year, or the years between two."""
    years = [int(found[0]) for end in ends if (found := _YEAR.search(end.answer))]
    if len(years) != len(ends) or len(years) > 2:
        return None
    return years[0] if len(years) == 1 else abs(years[0] - years[1])
