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
from smartsearch.data._evidence import HopProgress, is_source
from smartsearch.data._reasoning import teacher_note, thought
from smartsearch.records import Hop, Question, ToolCall, Trajectory, Turn
from smartsearch.records._trajectory import SEARCH


@dataclass(frozen=True)
class ScriptedTeacher(Part):
    """A policy that searches for each gold hop in turn, and answers once it has seen them all.

    So its EM is the ceiling for its retriever. Given the tools, it reads a page whose extract
    falls short, and writes a note when it is asked.

    At `careless_rate` it leaves out the qualifier, which works unless the subject has namesakes.
    At `fault_rate` it repeats its last query, or searches for a relation with no subject.
    With `reasons` it states each fact that it finds, and compares them. In `unskilled_rate` of its
    trajectories it cannot tell namesakes apart at all, even at a second try.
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
        question = self.questions[trajectory.question_id]
        rounds = trajectory.remembered().rounds
        if random.Random(derive_seed(self.seed, trajectory.id)).random() < self.unskilled_rate:
            unqualified = tuple(replace(hop, qualifier="") for hop in question.hops)
            question = replace(question, hops=unqualified)
        evidence = HopProgress(question, rounds, by_chain=self.reasons)
        reasoning = thought(question, rounds, self.reasons)
        if evidence.complete:
            return Turn(reasoning, answer=question.answers[0])
        if trajectory.steps[-1:] == (WRITE_NOTE,):
            return Turn(
                reasoning, (ToolCall(note.__name__, {"text": teacher_note(question, rounds)}),)
            )
        hop = evidence.next_hop
        reading_call = _reading_call(trajectory, hop) if hop else None
        if reading_call:
            return Turn(reasoning, (reading_call,))
        query = evidence.next_query()
        if hop is None or query is None:
            return Turn("I cannot find it.", answer="unknown")

        chance = random.Random(derive_seed(self.seed, trajectory.id, len(trajectory.steps)))
        careless = evidence.query(hop, qualified=False)
        tried = {normalize_words(past.query) for past in rounds}
        if chance.random() < self.fault_rate:
            faulty = [hop.relation or question.text]
            if rounds:
                faulty.append(rounds[-1].query)
            query = chance.choice(faulty)
        elif chance.random() < self.careless_rate and normalize_words(careless) not in tried:
            query = careless
        return Turn(reasoning, (ToolCall.search(query),))


def _reading_call(trajectory: Trajectory, hop: Hop) -> ToolCall | None:
    """Return the call that reads the hop's page, if the last call was a search that found it."""
    exchanges = trajectory.context.exchanges
    if not exchanges:
        return None
    call, observation = exchanges[-1]
    sources = [passage for passage in observation.passages if is_source(passage, hop)]
    if call.name != SEARCH or not sources:
        return None
    tools = {spec.name for spec in trajectory.tools}
    if "scrape" in tools:
        return ToolCall("scrape", {"url": sources[0].document, "goal": hop.relation})
    if "open" in tools:
        return ToolCall("open", {"document": sources[0].document})
    return None
