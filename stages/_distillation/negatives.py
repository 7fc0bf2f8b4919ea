"""Hard negatives: useful rounds whose results are spoiled, so that only reading tells."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from judge import Grader
from smartsearch.base import seeded_sample
from smartsearch.base._text import mentions, sentences
from smartsearch.records import Observation, Passage, ToolCall, Turn, Verdict
from smartsearch.runs._funnel import Funnel
from stages import _build as build
from stages._distillation.cases import Case, can_search
from stages._experiment import Experiment

_Results = tuple[Passage, ...]
_Labelled = list[tuple[_Results, Verdict]]
_DEPTH = 4  # Times the results of a search, to find some of other titles.


def hard_negatives(experiment: Experiment, teacher: Grader, cases: Sequence[Case]) -> list[Case]:
    """A spoiled round may be useful still, so the teacher has the last word on each."""
    config, loaded = experiment.config, experiment.loaded
    useful = (case for case in cases if case.verdict.good)
    chosen = seeded_sample(useful, config.distill.spoiled_rounds, config.seed)
    search = build.search_tool(config, loaded) if chosen and can_search(experiment) else None

    async def near_misses(case: Case) -> _Results:
        """The next best results of other titles. Any namesakes are among them."""
        if search is None:
            return ()
        query, titles = case.rounds[-1].query, {p.title for p in case.rounds[-1].passages}
        hits = await search.hits(query, _DEPTH * search.top_k)
        others = [search.cut(hit.passage, query) for hit in hits if hit.passage.title not in titles]
        return tuple(others[: search.top_k])

    async def spoil(item: tuple[Case, _Results]) -> _Labelled:
        case, anothers = item
        kinds = (anothers, await near_misses(case), tuple(_without_answers(case)))
        spoiled = (r for r in dict.fromkeys(kinds) if r and r != case.rounds[-1].passages)
        return [
            (r, await teacher.verdict(case.question, _showing(case, r).rounds)) for r in spoiled
        ]

    async def label(item: tuple[Case, _Results]) -> tuple[str, _Labelled]:
        return item[0].id, await spoil(item)

    items = {c.id: (c, _anothers(c, chosen[n - 1])) for n, c in enumerate(chosen)}
    inputs = (teacher, search)
    records = experiment.run.records("judge/negatives", inputs, tuple[str, _Labelled], items, label)
    funnel, negatives = Funnel("judge", "hard negatives"), []
    for name, labelled in records:
        for results, verdict in labelled:
            if funnel.passes(None if verdict.useful is False else "not judged useless"):
                negatives.append(_showing(items[name][0], results, verdict))
    funnel.report(experiment.run)
    return negatives


def _anothers(case: Case, stranger: Case) -> _Results:
    """A later round's results are on the same subject, and so the harder to refuse."""
    later = case.trajectory.rounds[case.position + 1 :]
    return (later or stranger.rounds)[-1].passages


def _without_answers(case: Case) -> Iterator[Passage]:
    question, search = case.question, case.rounds[-1]
    known = (*question.answers, *(hop.answer for hop in question.hops))
    answers = [answer for answer in known if not mentions(search.query, answer)]
    for passage in search.passages:
        kept = (s for s in sentences(passage.text) if not any(mentions(s, a) for a in answers))
        if text := "".join(kept).strip():
            yield replace(passage, text=text)


def _showing(case: Case, results: _Results, verdict: Verdict | None = None) -> Case:
    *earlier, last = case.rounds
    turns = tuple(
        Turn(r.thought, (ToolCall.search(r.query),), observations=(Observation(r.passages),))
        for r in (*earlier, replace(last, passages=results))
    )
    trajectory = replace(case.trajectory, steps=turns)
    return Case(case.question, trajectory, case.position, verdict or case.verdict)
