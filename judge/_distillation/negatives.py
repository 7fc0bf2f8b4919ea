"""Hard negatives: useful rounds whose results are spoiled, so that a judge must read them."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from judge._distillation.parts import Case, Distillation
from smartsearch.agent import SearchTool
from smartsearch.base import seeded_sample
from smartsearch.base._text import mentions, sentences
from smartsearch.records import Observation, Passage, Round, ToolCall, Turn, Verdict
from smartsearch.runs._funnel import Funnel

_Results = tuple[Passage, ...]
_Labelled = list[tuple[_Results, Verdict]]
_DEPTH = 4  # A search for near misses asks for this many times the usual number of results.


def hard_negatives(distillation: Distillation, cases: Sequence[Case]) -> list[Case]:
    """Spoil the results of useful cases in three ways, and keep what the teacher finds useless."""
    run, teacher = distillation.run, distillation.teacher.grader
    useful = (case for case in cases if case.verdict.good)
    chosen = seeded_sample(useful, distillation.settings.spoiled_rounds, distillation.seed)
    search = distillation.search if chosen else None

    async def spoil(item: tuple[Case, _Results]) -> tuple[str, _Labelled]:
        case, other_results = item
        near_misses = await _near_misses(search, case.rounds[-1]) if search else ()
        labelled = []
        for results in dict.fromkeys([other_results, near_misses, tuple(_without_answers(case))]):
            if results and results != case.rounds[-1].passages:
                rounds = _with_results(case, results, case.verdict).rounds
                labelled.append((results, await teacher.verdict(case.question, rounds)))
        return case.id, labelled

    items = {case.id: (case, _other_results(case, chosen[n - 1])) for n, case in enumerate(chosen)}
    records = run.records("judge/negatives", (teacher, search), tuple[str, _Labelled], items, spoil)
    funnel = Funnel("judge", "hard negatives")
    negatives = []
    for case_id, labelled in records:
        case, _ = items[case_id]
        for results, verdict in labelled:
            if funnel.passes(None if verdict.useful is False else "not judged useless"):
                negatives.append(_with_results(case, results, verdict))
    funnel.report(run)
    return negatives


def _other_results(case: Case, other_case: Case) -> _Results:
    """Return the results of another round. A later one is on the same subject, and so harder."""
    later = case.trajectory.rounds[case.position + 1 :]
    return (later or other_case.rounds)[-1].passages


async def _near_misses(search: SearchTool, useful: Round) -> _Results:
    """Return the query's best results that have other titles. Any namesakes are among them."""
    titles = {passage.title for passage in useful.passages}
    hits = await search.hits(useful.query, _DEPTH * search.top_k)
    others = [hit.passage for hit in hits if hit.passage.title not in titles]
    return tuple(search.cut(passage, useful.query) for passage in others[: search.top_k])


def _without_answers(case: Case) -> Iterator[Passage]:
    """Yield the round's results without the sentences that answer the question or a hop."""
    question, search = case.question, case.rounds[-1]
    answers = (*question.answers, *(hop.answer for hop in question.hops))
    sought = [answer for answer in answers if not mentions(search.query, answer)]

    def gives_answer(sentence: str) -> bool:
        return any(mentions(sentence, answer) for answer in sought)

    for passage in search.passages:
        text = "".join(s for s in sentences(passage.text) if not gives_answer(s)).strip()
        if text:
            yield replace(passage, text=text)


def _with_results(case: Case, results: _Results, verdict: Verdict) -> Case:
    """Return the case as if its last search had found these results."""
    *earlier, last = case.rounds
    turns = tuple(
        Turn(r.thought, (ToolCall.search(r.query),), observations=(Observation(r.passages),))
        for r in (*earlier, replace(last, passages=results))
    )
    return Case(case.question, replace(case.trajectory, steps=turns), case.position, verdict)
