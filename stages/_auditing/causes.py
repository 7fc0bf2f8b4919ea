"""Why searches were wasted, and how much of the waste each cause explains."""

import heapq
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from msgspec import Struct

from judge._audit import Finding
from smartsearch.base._text import mentions
from smartsearch.logs import Trace
from smartsearch.records import Passage

BAD = ("repeated", "needless", "unanswered")
# What happened, and what one might do about it. A search can have several causes.
CAUSES = {
    "repeated": (
        "returned passages that the agent already had",
        "Show it its earlier queries, or filter out passages that it has seen.",
    ),
    "needless": (
        "asked for what it already knew",
        "Tell it to answer as soon as the evidence is there.",
    ),
    "unanswered": (
        "got no answer to their query",
        "Name a retriever, and the audit tries better queries.",
    ),
    "failed": (
        "got an error from the tool",
        "Check the tool's logs, and the schema that the agent is given.",
    ),
    "query": ("got no answer, and a better query finds one", "Teach it to write better queries."),
    "retriever": (
        "got no answer, though the retriever that you named has one for the same query",
        "Compare the two retrievers.",
    ),
    "corpus": ("got no answer, and no other wording found one", "Check that the corpus holds it."),
    "ambiguous": ("mixed up namesakes", "Tell it to add what sets its subject apart."),
    "reading": (
        "were good, and the answer was still wrong",
        "Look at how it reads, and when it stops.",
    ),
    "heavy": (
        "lie in the few trajectories that waste most",
        "Limit the searches for one question.",
    ),
    "heavy_question": (
        "belong to the few questions that waste most",
        "Read those questions first.",
    ),
}
_EXAMPLES, _HEAVIEST, _SHOWN = 3, 3, 5
_BYTES_A_TOKEN = 4
_YEAR = re.compile(r"\b(?:19|20)\d\d(?!\d)")
_LEAST_FOR_HEAVY = 10  # Among fewer, some must hold much of the waste.


class Example(Struct):
    trajectory: str
    round: int
    text: str


class Cause(Struct):
    """`share` is of all wasted searches. `tokens` are estimated from the text."""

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
    return finding.status in (*BAD, "failed") or finding.correct is False


def causes_of(finding: Finding) -> Iterator[str]:
    if finding.status in CAUSES:
        yield finding.fault or finding.status
    elif finding.correct is False and finding.status == "good":
        yield "reading"
    if finding.ambiguous and is_wasted(finding):
        yield "ambiguous"


def heaviest(waste: Counter[str], among: int) -> set[str]:
    """The few that each waste more than three times the mean, if there are any."""
    top = heapq.nlargest(_HEAVIEST, waste, key=waste.__getitem__)
    least = max(2, 3 * waste.total() / among)
    return {name for name in top if waste[name] > least and among >= _LEAST_FOR_HEAVY}


@dataclass
class Tally:
    """It is shown one trajectory at a time, and keeps only counts and a few examples."""

    wasted: int = 0
    causes: dict[str, Cause] = field(default_factory=dict)
    sources: Counter[str] = field(default_factory=Counter)
    years: Counter[str] = field(default_factory=Counter)
    answered: set[int] = field(default_factory=set)
    lost: set[str] = field(default_factory=set)

    def add(self, trace: Trace, findings: Sequence[Finding]) -> None:
        self.wasted += sum(map(is_wasted, findings))
        for name in {name for finding in findings for name in finding.causes}:
            cause = self.causes.setdefault(name, Cause(name, *CAUSES[name]))
            own = [finding for finding in findings if name in finding.causes]
            cause.trajectories += 1
            cause.searches += len(own)
            cause.tokens += sum(map(_tokens, own))
            if trace.seconds is not None:
                cause.seconds = (cause.seconds or 0) + trace.seconds * len(own) / len(findings)
            text = {"heavy": f"{len(own)} of them", "heavy_question": own[0].question}.get(
                name, own[0].query
            )
            is_new = name == "heavy" or all(text != example.text for example in cause.examples)
            if is_new and len(cause.examples) < _EXAMPLES:
                cause.examples.append(Example(own[0].trajectory, own[0].round, text))
        grounds = _grounds(findings)
        self.sources.update({_site(p.source) for p in grounds if p.source})
        self.years.update({year for p in grounds for year in _YEAR.findall(p.date)[:1]})
        # One trajectory that found its way shows that the corpus has the answer.
        if _found_its_way(trace, findings):
            self.answered.add(hash(trace.question.text))
        elif any(finding.fault == "corpus" for finding in findings):
            self.lost.add(trace.question.text)

    def unanswerable(self) -> list[str]:
        return sorted(question for question in self.lost if hash(question) not in self.answered)

    def ranked(self) -> list[Cause]:
        for cause in self.causes.values():
            cause.share = cause.searches / self.wasted
        return sorted(self.causes.values(), key=lambda cause: (-cause.searches, cause.name))

    def grounds(self) -> dict[str, dict[str, int]]:
        """How many answers rest on each."""
        return {
            "sources": dict(self.sources.most_common(_SHOWN)),
            "years": dict(sorted(self.years.items())),
        }


def _found_its_way(trace: Trace, findings: Sequence[Finding]) -> bool:
    """Whether it gave the gold answer, alone or in a sentence, or its last search was good."""
    if any(mentions(trace.trajectory.answer or "", gold) for gold in trace.question.answers):
        return True
    graded = [finding for finding in findings if finding.status != "failed"]
    return bool(graded) and (bool(graded[-1].correct) or graded[-1].status == "good")


def _tokens(finding: Finding) -> int:
    text = finding.query + "".join(passage.contents for passage in finding.passages)
    return len(text.encode()) // _BYTES_A_TOKEN


def _grounds(findings: Sequence[Finding]) -> list[Passage]:
    """The passages that hold the answer, or else the first of each good search."""
    if not (findings and (answer := findings[0].answer)):
        return []
    known = [p for finding in findings for p in finding.passages if p.source or p.date]
    firsts = [p for finding in findings if finding.status == "good" for p in finding.passages[:1]]
    return [passage for passage in known if mentions(passage.contents, answer)] or firsts


def _site(source: str) -> str:
    try:
        return urlsplit(source).hostname or source
    except ValueError:
        return source
