"""Takes over the evaluations of a run folder that stored no answers apart from their grades."""

from collections.abc import Mapping

from smartsearch.evaluation._outcomes import AgentUnderTest
from smartsearch.records import Question, Trajectory
from smartsearch.records._trajectory import SEARCH
from smartsearch.records._verdict import EvaluationResult
from stages import _build as build
from stages._experiment import Experiment


class OnePassResults:
    def __init__(
        self,
        experiment: Experiment,
        step: str,
        tested: AgentUnderTest,
        by_id: Mapping[str, Question],
    ) -> None:
        config, loaded = experiment.config, experiment.loaded
        limits = (config.eval.max_searches, config.eval.response_tokens)
        key = (tested.cache_key, build.rollout_key(config, loaded), *limits)
        self._found = experiment.run.find(step, (key, by_id), EvaluationResult)
        self._is_endpoint = bool(tested.chat and not tested.model)
        self._search = build.search_tool(config, loaded)
        self._matches_words = config.retriever.matches_words

    def get(self, question: Question) -> EvaluationResult | None:
        found = self._found
        return next(found.read([question.id])) if found and question.id in found else None

    async def still_holds(self, trajectory: Trajectory) -> bool:
        """There, a failure or markup could pass for an answer, and BM25 found other words."""
        answer = trajectory.answer or ""
        if "\\" in answer or (self._is_endpoint and ("<" in answer or not trajectory.valid_format)):
            return False
        for call, shown in trajectory.exchanges if self._matches_words else ():
            if call.name == SEARCH and (await self._search(call)).passages != shown.passages:
                return False
        return True
