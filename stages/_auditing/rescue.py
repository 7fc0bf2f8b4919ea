"""Tries better queries for the searches that got no answer, to find whose fault that was."""

import asyncio
from collections.abc import Iterator, Sequence

from msgspec import Struct
from msgspec.structs import replace

from judge import Grader, ModelJudge
from judge._audit import Fault, Finding
from judge._grader import each_in_context
from rewriter import Rewriter
from rewriter._rewriters import reason_to_discard
from smartsearch.base import say, seeded_sample
from smartsearch.logs import Trace
from smartsearch.records import ToolCall, Verdict
from smartsearch.records._verdict import all_judged
from stages import _build as build
from stages._experiment import Experiment


class Missed(Struct, frozen=True):
    """`place` is its trace's, and `round` counts from 1."""

    id: str
    place: int
    round: int
    explanation: str


class Rescue(Struct, frozen=True):
    """Whose fault a miss was. It counts only if it was `judged`: no verdict behind it failed."""

    place: int
    round: int
    fault: Fault
    query: str = ""
    judged: bool = False


def missed(place: int, findings: Sequence[Finding]) -> Iterator[Missed]:
    for finding in (finding for finding in findings if finding.status == "unanswered"):
        yield Missed(f"{place:09}/{finding.round}", place, finding.round, finding.explanation)


def has_retriever(experiment: Experiment) -> bool:
    """Question files that only give gold answers are no request to build an index."""
    config = experiment.config
    named = not config.retriever.is_local or config.retriever.index or config.data.corpus
    return bool(named and config.audit.rewrites)


def try_better_queries(
    experiment: Experiment, grader: Grader, traces: Sequence[Trace], misses: Sequence[Missed]
) -> dict[tuple[int, int], Rescue]:
    config, loaded = experiment.config, experiment.loaded
    build.prepare_search(config, loaded)
    search, writer = build.search_tool(config, loaded), _writer(experiment, grader)

    async def rescue(item: tuple[Missed, Trace]) -> Rescue:
        miss, trace = item
        rounds = each_in_context(trace.trajectory)[miss.round - 1]
        *earlier, last = rounds

        async def verdict_on(query: str) -> Verdict:
            """Search for `query`, and hold the results to what the agent had asked for."""
            found = await search(ToolCall.search(query))
            mended = [*earlier, replace(last, passages=found.passages)]
            return await grader.verdict(trace.question, mended)

        as_it_was = await verdict_on(last.query)
        if as_it_was.good or as_it_was.unjudged:
            return Rescue(miss.place, miss.round, "retriever", judged=as_it_was.good)
        wordings = list(_wordings(last.query, trace.question.text))
        if writer:
            wordings[:0] = [
                await writer.rewrite(trace.trajectory, miss.round - 1, miss.explanation)
            ]
        usable = [
            w for w in dict.fromkeys(wordings) if not reason_to_discard(w, trace.question, rounds)
        ]
        verdicts = await asyncio.gather(*map(verdict_on, usable))
        for query, verdict in zip(usable, verdicts, strict=True):
            if verdict.good:
                return Rescue(miss.place, miss.round, "query", query, judged=True)
        return Rescue(miss.place, miss.round, "corpus", judged=all_judged(verdicts))

    items = {
        m.id: (m, traces[m.place])
        for m in seeded_sample(misses, config.audit.rewrites, config.seed)
    }
    inputs = (grader, search, writer)
    records = experiment.run.records("rescues", inputs, Rescue, items, rescue, lambda r: r.judged)
    diagnosed = {(record.place, record.round): record for record in records if record.judged}
    if len(diagnosed) < len(items):
        count = len(items) - len(diagnosed)
        say(f"The judge failed on {count} retried queries. The same command tries again.", "yellow")
    return diagnosed


def _writer(experiment: Experiment, grader: Grader) -> Rewriter | None:
    config = experiment.config
    if config.rewriter.kind == "judge" and not isinstance(grader.usefulness, ModelJudge):
        return None
    questions = (trace.question for trace in build.logs(config, experiment.loaded).traces)
    return build.rewriter(config, experiment.loaded, questions)


def _wordings(query: str, question: str) -> Iterator[str]:
    """Those that need no model: its names alone, each half of it, and with the question."""
    words = query.split()
    yield " ".join(word for word in words if word != word.lower() or not word.isalpha())
    if len(words) > 3:
        yield from (" ".join(words[: len(words) // 2]), " ".join(words[len(words) // 2 :]))
    yield from (question, f"{query} {question}")
