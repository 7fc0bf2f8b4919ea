"""A teacher that follows a data set's gold hops, in place of a large teacher model."""

import random
from collections.abc import Mapping
from dataclasses import dataclass

from msgspec.structs import replace

from smartsearch._base import derive_seed
from smartsearch._base.text import normalize_words
from smartsearch._data.evidence import Evidence
from smartsearch._data.reasoning import thought
from smartsearch.records import Question, ToolCall, Trajectory, Turn


@dataclass(frozen=True)
class ScriptedTeacher:
    """It answers only once it has seen every hop, so its EM is the ceiling for its retriever.

    At `careless_rate` it leaves out the qualifier, which works unless the subject has namesakes.
    At `fault_rate` it repeats its last query, or searches for a relation with no subject.
    One that `reasons` states each fact that it finds, and compares them. In `unskilled_rate` of its
    trajectories it cannot tell namesakes apart at all, even at a second try.
    """

    questions: Mapping[str, Question]
    careless_rate: float = 0.0
    fault_rate: float = 0.0
    seed: int = 0
    reasons: bool = False
    unskilled_rate: float = 0.0

    async def next_turn(self, trajectory: Trajectory) -> Turn:
        question, rounds = self.questions[trajectory.question_id], trajectory.rounds
        if random.Random(derive_seed(self.seed, trajectory.id)).random() < self.unskilled_rate:
            question = replace(
                question, hops=tuple(replace(h, qualifier="") for h in question.hops)
            )
        evidence = Evidence(question, rounds, by_chain=self.reasons)
        said = thought(question, rounds, self.reasons)
        if evidence.complete:
            return Turn(said, answer=question.answers[0])
        hop, query = evidence.next_hop, evidence.next_query()
        if hop is None or query is None:
            return Turn("I cannot find it.", answer="unknown")

        chance = random.Random(derive_seed(self.seed, trajectory.id, len(trajectory.steps)))
        careless = evidence.query(hop, qualified=False)
        tried = {normalize_words(past.query) for past in rounds}
        if chance.random() < self.fault_rate:
            query = chance.choice([hop.relation or question.text, *(r.query for r in rounds[-1:])])
        elif chance.random() < self.careless_rate and normalize_words(careless) not in tried:
            query = careless
        return Turn(said, (ToolCall.search(query),))
