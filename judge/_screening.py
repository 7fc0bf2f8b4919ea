"""Decides which of a teacher's trajectories, and which of their turns, are worth imitating."""

import math
import zlib
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from smartsearch.agent import Renderer, TokenSequence
from smartsearch.base import digest, is_refusal
from smartsearch.base._settings import Count, Natural, Settings
from smartsearch.records import Graded, Trajectory
from smartsearch.runs._funnel import Funnel

_WINDOW_BYTES = 2048
_STRIDE_BYTES = 128
_MOST_COMPRESSION = 4
_LONG_LINE = 40
_MOST_REPEATS = 4


class ScreeningSettings(Settings, frozen=True):
    """What `screen` asks of a trajectory. `conf/common.yaml` explains each key, under `sft`."""

    screen_queries: bool = True
    screen_turns: bool = True
    drop_loops: bool = False
    drop_duplicates: bool = False
    least_calls: Natural = 0
    max_tokens: Count = 16384


@dataclass
class Screened:
    """What became of each trajectory, by its id.

    `dropped` holds the reasons. `masked` holds the positions of the steps that are not trained.
    """

    renderer: Renderer
    kept: dict[str, Trajectory] = field(default_factory=dict)
    dropped: dict[str, str] = field(default_factory=dict)
    masked: dict[str, list[int]] = field(default_factory=dict)

    def mask(self, steps: Mapping[str, Iterable[int]]) -> None:
        """Mask these steps too."""
        for name, positions in steps.items():
            self.masked[name] = sorted({*positions, *self.masked.get(name, ())})

    def sequences(self) -> list[TokenSequence]:
        """Return the tokens to train on. A sequence that is wholly masked is left out."""
        sequences: list[TokenSequence] = []
        for name, trajectory in self.kept.items():
            masked = self.masked.get(name, ())
            sequences += self.renderer.training_sequences(trajectory, masked=masked)
        return [sequence for sequence in sequences if any(sequence.mask)]


def screen(
    demonstrations: Iterable[Graded],
    renderer: Renderer,
    settings: ScreeningSettings | None = None,
    funnel: Funnel | None = None,
) -> Screened:
    """Keep the trajectories with a correct answer, a valid format and good queries to train on.

    `renderer` is that of the model to be trained. A `funnel` counts the reasons to drop.
    """
    settings = settings or ScreeningSettings()
    coarse = CoarseFilter(settings.drop_loops, settings.least_calls, settings.drop_duplicates)
    screened = Screened(renderer)
    for graded in demonstrations:
        trajectory = graded.trajectory.without_tokens()
        fault = (
            screening_fault(graded, settings.screen_queries, settings.screen_turns)
            or _length_fault(trajectory, renderer, settings.max_tokens)
            or coarse.fault(trajectory)
        )
        if fault:
            screened.dropped[trajectory.id] = fault
            continue
        screened.kept[trajectory.id] = trajectory
        bad_steps = [step for step in graded.verdicts_by_step if not graded.is_good_at(step)]
        if settings.screen_queries and bad_steps:
            screened.masked[trajectory.id] = bad_steps
    _thin_out_refusals(screened)
    if funnel:
        funnel.kept += len(screened.kept)
        funnel.dropped.update(screened.dropped.values())
    return screened


def _thin_out_refusals(screened: Screened) -> None:
    """Keep right refusals at the rate at which the other trajectories were kept.

    A teacher that often fails still refuses rightly. Its refusals would make up much of the data,
    and a small student would learn to refuse everything.
    """
    refusals = [name for name, kept in screened.kept.items() if is_refusal(kept.answer or "")]
    if not (refusals and screened.dropped):
        return
    answers = len(screened.kept) - len(refusals)
    kept_share = answers / (answers + len(screened.dropped))
    allowed = max(1, math.ceil(len(refusals) * kept_share))
    for name in sorted(refusals, key=digest)[allowed:]:
        del screened.kept[name]
        screened.masked.pop(name, None)
        screened.dropped[name] = "with a right refusal, of which there are too many"


def screening_fault(
    graded: Graded, check_queries: bool = True, by_turn: bool = False
) -> str | None:
    """Return the first reason to drop the trajectory, or None. `by_turn` allows some bad rounds."""
    if not graded.correct:
        is_searcher = graded.trajectory.handed is not None
        return "that did not hand over the evidence" if is_searcher else "with a wrong answer"
    if not graded.trajectory.valid_format:
        return "with an invalid format"
    if not check_queries:
        return None
    if is_refusal(graded.trajectory.answer or "") and not graded.trajectory.rounds:
        return "with a refusal before any search"  # It would teach giving up without a look.
    if by_turn:  # An answer that no good search led to would teach guessing.
        return "with no good query" if graded.verdicts and not graded.good_rounds else None
    if not all(verdict.novel for verdict in graded.verdicts):
        return "with a query that was not novel"
    if not graded.fully_judged:
        return "with an unjudged query"
    return "with a query that was not useful" if graded.bad_rounds else None


def _length_fault(trajectory: Trajectory, renderer: Renderer, max_tokens: int) -> str | None:
    longest = max(len(sequence.ids) for sequence in renderer.training_sequences(trajectory))
    return "longer than sft.train.max_tokens" if longest > max_tokens else None


@dataclass(frozen=True)
class CoarseFilter:
    """Iris's filters, each of them optional. To find duplicates, it remembers what it passed."""

    drop_loops: bool
    least_calls: int
    drop_duplicates: bool
    _passed: set[str] = field(default_factory=set)

    def fault(self, trajectory: Trajectory) -> str | None:
        """Return the first reason to drop the trajectory, or None."""
        if self.drop_loops and has_loop(written_text(trajectory)):
            return "with a loop"
        if len(trajectory.exchanges) < self.least_calls:
            return f"with fewer than {self.least_calls} tool calls"
        if self.drop_duplicates:
            calls = [(call.name, call.arguments) for call, _ in trajectory.exchanges]
            key = digest(trajectory.prompt, calls, trajectory.answer)
            if key in self._passed:
                return "with the same calls and answer as another"
            self._passed.add(key)
        return None


def written_text(trajectory: Trajectory) -> str:
    """Return all that the agent itself wrote: its thoughts, its calls' arguments and its answer."""
    lines = []
    for turn in trajectory.turns:
        arguments = (value for call in turn.calls for value in call.arguments.values())
        lines += [turn.thought, *arguments, turn.answer or ""]
    return "\n".join(filter(None, lines))


def has_loop(text: str) -> bool:
    """Return whether a window of the text compresses too well, or a long line keeps coming back."""
    data = text.encode(errors="replace")
    last_start = max(0, len(data) - _WINDOW_BYTES)
    for start in (*range(0, last_start, _STRIDE_BYTES), last_start):
        window = data[start : start + _WINDOW_BYTES]
        if len(window) > _MOST_COMPRESSION * len(zlib.compress(window)):
            return True
    lines = Counter(line for line in map(str.strip, text.splitlines()) if len(line) >= _LONG_LINE)
    return max(lines.values(), default=0) > _MOST_REPEATS
