"""A teacher that follows a data set's gold hops, in place of a large teacher model."""

import dataclasses
import random
from collections.abc import Mapping
from dataclasses import dataclass

from msgspec.structs import replace

from smartsearch.agent import Limits
from smartsearch.agent.harness._context import WRITE_NOTE, note
from smartsearch.base import derive_seed
from smartsearch.base._parts import Part
from smartsearch.base._text import normalize_words
from smartsearch.data._evidence import Evidence, is_source
from smartsearch.data._reasoning import note_of, thought
from smartsearch.records import Hop, Question, ToolCall, Trajectory, Turn
from smartsearch.records._trajectory import SEARCH


@dataclass(frozen=True)
class ScriptedTeacher(Part):
    """It answers only once it has seen every hop, so its EM is the ceiling for its retriever.

    At `careless_rate` it leaves out the qualifier, which works unless the subject has namesakes.
    At `fault_rate` it repeats its last query, or searches for a relation with no subject.
    One that `reasons` states each fact that it finds, and compares them. In `unskilled_rate` of its
    trajectories it cannot tell namesakes apart at all, even at a second try.

    Given the tools, it reads a page whose extract falls short, and writes a note when it is asked.
    """

    questions: Mapping[str, Question] = dataclasses.field(compare=False)
    careless_rate: float = 0.0
    fault_rate: float = 0.0
    seed: int = 0
    reasons: bool = False
    unskilled_rate: float = 0.0

    def policy(self, limits: Limits, seed: int) -> "ScriptedTeacher":
        return dataclasses.replace(self, seed=seed)

    async def next_turn(self, trajectory: Trajectory) -> Turn:
        question, rounds = self.questions[trajectory.question_id], trajectory.remembered().rounds
        if random.Random(derive_seed(self.seed, trajectory.id)).random() < self.unskilled_rate:
            question = replace(
                question, hops=tuple(replace(h, qualifier="") for h in question.hops)
            )
        evidence = Evidence(question, rounds, by_chain=self.reasons)
        said = thought(question, rounds, self.reasons)
        if evidence.complete:
            return Turn(said, answer=question.answers[0])
        if trajectory.steps[-1:] == (WRITE_NOTE,):
            return Turn(said, (ToolCall(note.__name__, {"text": note_of(question, rounds)}),))
        hop, query = evidence.next_hop, evidence.next_query()
        if hop and (reading := _reading(trajectory, hop)):
            return Turn(said, (reading,))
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


def _reading(trajectory: Trajectory, hop: Hop) -> ToolCall | None:
    """The call that reads the hop's page, if the last one was a search that found it."""
    tools = {spec.name for spec in trajectory.tools}
    for call, reply in trajectory.context.exchanges[-1:]:
        for page in (
            p.document for p in reply.passages if call.name == SEARCH and is_source(p, hop)
        ):
            if "scrape" in tools:
                return ToolCall("scrape", {"url": page, "goal": hop.relation})
            if "open" in tools:
                return ToolCall("open", {"document": page})
    return None
