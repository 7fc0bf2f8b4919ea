"""Answers one `question=`, and shows each step as it happens and the evidence for the answer."""

from smartsearch.agent.harness import supporting_passages
from smartsearch.base import SmartSearchError, say
from smartsearch.data import asked
from smartsearch.records import SEARCH, ContextReset, Note, Step, Stop, Trajectory, Turn
from stages import _build as build
from stages._cli.command import run_command
from stages._config import AskCommand
from stages._display import show_line, show_results
from stages._experiment import Experiment


def main(experiment: Experiment[AskCommand]) -> None:
    config, loaded = experiment.config, experiment.loaded
    question = (config.question or "").strip()
    if not question:
        raise SmartSearchError('Give a question, as in question="Who directed Vertigo?"')
    start = Trajectory.start(asked(question, config.history), "ask")
    tested = experiment.agent_to_ask()
    build.prepare_search(config, loaded)
    show_line("model", tested.model.path if tested.model else tested.name, "dim")

    show_new_steps = _StepPrinter()
    if config.harness.samples == 1:
        trajectory = experiment.run.wait(tested.agent().run(start, show_new_steps))
    else:  # The samples run at once, so only the one that is picked is shown whole, at the end.
        trajectory = experiment.run.wait(tested.agent().run(start, _SamplePrinter()))
        say()
        show_new_steps(trajectory)
    _show_answer(trajectory)


def _show_answer(trajectory: Trajectory) -> None:
    for other in trajectory.others:
        show_line("not picked", other.answer or f"no answer ({other.stop})", "dim")
    if trajectory.handed is not None:
        say()
        show_results("handed over", trajectory.handed, around=trajectory.question)
        if trajectory.answer is None:  # The searcher has no reader.
            return
    elif trajectory.answer:
        if trajectory.stop is not Stop.ANSWERED:
            show_line("stopped by", str(trajectory.stop))
        say()
        show_results("evidence", supporting_passages(trajectory), around=trajectory.answer)
    answer = trajectory.answer or f"No answer ({trajectory.stop})."
    say(f"\n{answer}", "bold")


class _StepPrinter:
    """Is called with a growing trajectory, and prints each of its finished steps once."""

    def __init__(self) -> None:
        self._shown: list[Step] = []

    def __call__(self, trajectory: Trajectory) -> None:
        finished = [step for step in trajectory.steps if not _awaits_tools(step)]
        for position, step in enumerate(finished):
            # The harness may have replaced a step that was already shown.
            if position >= len(self._shown) or step != self._shown[position]:
                _show_step(step)
        self._shown = finished


class _SamplePrinter:
    """A watcher of several samples, which prints each one's calls and answer as they come."""

    def __init__(self) -> None:
        self._numbers: dict[str, int] = {}
        self._shown: set[tuple[str, int]] = set()

    def __call__(self, trajectory: Trajectory) -> None:
        number = self._numbers.setdefault(trajectory.id, len(self._numbers) + 1)
        label = f"sample {number}"
        for position, turn in enumerate(trajectory.turns):
            if (trajectory.id, position) in self._shown:
                continue
            self._shown.add((trajectory.id, position))
            for call in turn.calls:
                show_line(label, f"{call.name}: {', '.join(call.arguments.values())}", "dim")
            if turn.answer:
                show_line(label, f"answer: {turn.answer}", "dim")


def _awaits_tools(step: Step) -> bool:
    return isinstance(step, Turn) and step.awaits_tools


def _show_step(step: Step) -> None:
    if isinstance(step, ContextReset):
        show_line("harness", "The context is emptied.", "yellow")
    elif isinstance(step, Note):
        show_line("harness", step.text, "yellow")
    elif not step.calls and not step.answer:
        show_line("cut off" if step.truncated else "malformed", step.thought or "(empty)", "red")
    else:
        if step.thought:
            show_line("thought", step.thought)
        for call, reply in zip(step.calls, step.observations, strict=True):
            show_line(call.name, ", ".join(call.arguments.values()), "cyan")
            if reply.passages or (call.name == SEARCH and not reply.message):
                show_results("result", reply.passages)
            if reply.message:
                show_line("harness", reply.message, "yellow")


if __name__ == "__main__":
    run_command("ask", main, "reads")
