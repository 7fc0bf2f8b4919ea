"""An audit's summary of each trajectory, including those with no search to grade."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence

from msgspec import Struct

from judge._audit.findings import FORMAT, Finding
from smartsearch.base._text import abridged
from smartsearch.logs import Trace
from smartsearch.records import Trajectory, Turn
from smartsearch.records._trajectory import SEARCH

TRAJECTORIES = "trajectories.jsonl"
_MODEL_FIELD = re.compile(r"(?:.*\.)?model(?:_?name|_?id)?")  # Such as `metadata.model`.
_THOUGHT_CHARACTERS = 1000


class AuditedTrajectory(Struct, frozen=True):
    """One trajectory of a log. It is a row of `trajectories.jsonl`."""

    format: int
    trajectory: str
    log: str  # The file or folder that it came from, as the user named it.
    model: str  # Empty if its row names none.
    question: str
    history: tuple[str, ...]
    gold: tuple[str, ...]
    answer: str | None
    correct: bool | None  # None if the answer was not checked.
    statuses: dict[str, int]  # How many of its searches have each status.
    never_run: list[tuple[int, str]]  # Each query with no results, after the next round's number.
    last_thought: str  # What it wrote in a last turn that called no tool, cut short.

    @property
    def has_graded_search(self) -> bool:
        return any(status != "failed" for status in self.statuses)


def summarise_trajectory(trace: Trace, findings: Sequence[Finding]) -> AuditedTrajectory:
    trajectory = trace.trajectory
    return AuditedTrajectory(
        format=FORMAT,
        trajectory=trajectory.id,
        log=trace.fields.get("log", ""),
        model=_model_in(trace.fields),
        question=trajectory.question,
        history=trajectory.history,
        gold=trace.question.answers,
        answer=trajectory.answer,
        correct=findings[0].correct if findings else None,
        statuses=dict(Counter[str](finding.status for finding in findings)),
        never_run=_never_run(trajectory),
        last_thought=last_thought(trajectory),
    )


def last_thought(trajectory: Trajectory) -> str:
    """Return the start of what the last turn wrote, unless that turn called a tool."""
    turns = trajectory.turns
    if not turns or turns[-1].calls:
        return ""
    return abridged(turns[-1].thought, _THOUGHT_CHARACTERS)


def _model_in(fields: Mapping[str, str]) -> str:
    return next((value for name, value in fields.items() if _MODEL_FIELD.fullmatch(name)), "")


def _never_run(trajectory: Trajectory) -> list[tuple[int, str]]:
    graded_by_step = Counter(search.step for search in trajectory.rounds)
    queries = []
    next_round = 1
    for position, step in enumerate(trajectory.steps):
        next_round += graded_by_step[position]
        if not isinstance(step, Turn):
            continue
        for call in step.calls[len(step.observations) :]:
            if call.name == SEARCH:
                queries.append((next_round, call.arguments.get("query", "")))
    return queries
