"""Why searches were wasted, and how much of the waste each cause explains."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from msgspec import Struct

from judge._audit.findings import Finding
from judge._faults import BAD_STATUSES, CAUSES
from smartsearch.base._text import mentions
from smartsearch.logs import Trace
from smartsearch.records import Passage

_EXAMPLES = 3
_HEAVIEST = 3
_LEAST_FOR_HEAVY = 10  # Among fewer trajectories or questions, some must hold much of the waste.
_BYTES_A_TOKEN = 4
_YEAR = re.compile(r"\b(?:19|20)\d\d(?!\d)")


class Example(Struct):
    trajectory: str
    round: int
    text: str


class Cause(Struct):
    """One cause of waste. `share` is of all wasted searches, and `tokens` are an estimate."""

    name: str
    what: str
    advice: str
    searches: int = 0
    share: float = 0.0
    trajectories: int = 0
    tokens: int = 0
    seconds: float | None = None
    examples: list[Example] = []


def is_wasted(finding: Finding) -> bool:
    if finding.status == "unsure":
        return False
    return finding.status in (*BAD_STATUSES, "failed") or finding.correct is False


def causes_of(finding: Finding, heavy_causes: Sequence[str]) -> tuple[str, ...]:
    """Name all that is wrong with a search. A bad one also gets its trajectory's `heavy_causes`."""
    causes: list[str] = []
    if finding.status in CAUSES:
        causes.append(finding.fault or finding.status)
    elif finding.correct is False and finding.status == "good":
        causes.append("reading")
    if finding.ambiguous and is_wasted(finding):
        causes.append("ambiguous")
    if finding.status in BAD_STATUSES:
        causes += heavy_causes
    return tuple(causes)


def heaviest(bad_queries: Counter[str]) -> set[str]:
    """Return the few names that each have over three times the mean number of bad queries."""
    if len(bad_queries) < _LEAST_FOR_HEAVY:
        return set()
    least = max(2, 3 * bad_queries.total() / len(bad_queries))
    return {name for name, count in bad_queries.most_common(_HEAVIEST) if count > least}


@dataclass
class Tally:
    """Running counts over an audit's findings. It keeps a few examples, and no trajectory."""

    counts: Counter[str] = field(default_factory=Counter)
    causes: dict[str, Cause] = field(default_factory=dict)
    sources: Counter[str] = field(default_factory=Counter)
    years: Counter[str] = field(default_factory=Counter)
    answerable_hashes: set[int] = field(default_factory=set)
    blamed_on_corpus: set[str] = field(default_factory=set)

    def add(self, trace: Trace, findings: Sequence[Finding]) -> None:
        self._count(trace, findings)
        for name in {name for finding in findings for name in finding.causes}:
            self._add_to_cause(name, trace, findings)

        support = _support_for_answer(findings)
        self.sources.update({_site(passage.source) for passage in support if passage.source})
        self.years.update({year for p in support for year in _YEAR.findall(p.date)[:1]})

        # One trajectory that may have found the answer is enough to drop the claim.
        if _may_have_found_the_answer(trace, findings):
            self.answerable_hashes.add(hash(trace.question.prompt))
        elif any(finding.fault == "corpus" for finding in findings):
            self.blamed_on_corpus.add(trace.question.prompt)

    def _count(self, trace: Trace, findings: Sequence[Finding]) -> None:
        for finding in findings:
            self.counts[finding.status] += 1
            self.counts["wasted"] += is_wasted(finding)
            self.counts["ambiguous"] += bool(finding.ambiguous)
            self.counts["unsplit"] += finding.novel is None
        for turn in trace.trajectory.turns:
            self.counts["never_run"] += len(turn.calls[len(turn.observations) :])
        if findings and findings[0].correct is not None:
            self.counts["checked"] += 1
            self.counts["wrong"] += not findings[0].correct

    def _add_to_cause(self, name: str, trace: Trace, findings: Sequence[Finding]) -> None:
        what, advice = CAUSES[name]
        cause = self.causes.setdefault(name, Cause(name, what, advice))
        affected = [finding for finding in findings if name in finding.causes]
        cause.trajectories += 1
        cause.searches += len(affected)
        cause.tokens += sum(map(_tokens, affected))
        if trace.seconds is not None:
            cause.seconds = (cause.seconds or 0) + trace.seconds * len(affected) / len(findings)

        first = affected[0]
        if name == "heavy":
            text = f"the first of its {len(affected)} wasted searches"
        else:
            text = first.question if name == "heavy_question" else first.query
        is_new = name == "heavy" or all(text != example.text for example in cause.examples)
        if is_new and len(cause.examples) < _EXAMPLES:
            cause.examples.append(Example(first.trajectory, first.round, text))

    def unanswerable(self) -> list[str]:
        """Return the questions that seem to have no answer in the corpus."""
        return sorted(q for q in self.blamed_on_corpus if hash(q) not in self.answerable_hashes)

    def ranked_causes(self) -> list[Cause]:
        for cause in self.causes.values():
            cause.share = cause.searches / self.counts["wasted"]
        return sorted(self.causes.values(), key=lambda cause: (-cause.searches, cause.name))


def _may_have_found_the_answer(trace: Trace, findings: Sequence[Finding]) -> bool:
    """Return whether the agent's answer was right, or any search may have shown the answer."""
    if any(mentions(trace.trajectory.answer or "", gold) for gold in trace.question.answers):
        return True
    showed_nothing = ("unanswered", "repeated", "failed")
    return any(finding.correct or finding.status not in showed_nothing for finding in findings)


def _tokens(finding: Finding) -> int:
    text = finding.query + "".join(passage.contents for passage in finding.passages)
    return len(text.encode()) // _BYTES_A_TOKEN


def _support_for_answer(findings: Sequence[Finding]) -> list[Passage]:
    """Return the passages that hold the agent's answer, or else the first of each good search."""
    answer = findings[0].answer if findings else None
    if not answer:
        return []
    traceable = [p for finding in findings for p in finding.passages if p.source or p.date]
    firsts = [p for finding in findings if finding.status == "good" for p in finding.passages[:1]]
    return [passage for passage in traceable if mentions(passage.contents, answer)] or firsts


def _site(source: str) -> str:
    try:
        return urlsplit(source).hostname or source
    except ValueError:
        return source
