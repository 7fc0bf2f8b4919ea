"""Answers one `question=`, and shows each step as it happens and the evidence for the answer."""

from smartsearch.agent.harness._best_of_n import supporting_passages
from smartsearch.base import SmartSearchError, say
from smartsearch.records import ContextReset, Note, Question, Stop, Trajectory
from smartsearch.records._trajectory import SEARCH, Step
from stages import _build as build
from stages._cli.command import run_command
from stages._display import show_line, show_results
from stages._experiment import Experiment


def main(experiment: Experiment) -> None:
    if not (question := (experiment.config.question or "").strip()):
        raise SmartSearchError('Give a question, as in question="Who directed Vertigo?"')
    model = experiment.latest_policy()
    tested = build.agent_under_test(experiment.config, experiment.loaded, model)
    build.prepare_search(experiment.config, experiment.loaded)
    show_line("model", model.path if model else str(experiment.config.policy.model), "dim")

    start, narrator = Trajectory.start(Question("ask", question), "ask"), _Narrator()
    if experiment.config.harness.samples == 1:
        trajectory = experiment.run.wait(tested.agent().run(start, narrator))
    else:  # Several run at once, so only the one that is picked is told.
        narrator(trajectory := experiment.run.wait(tested.agent().run(start)))
    for other in trajectory.others:
        show_line("not picked", other.answer or f"no answer ({other.stop})", "dim")
    if trajectory.answer:
        if trajectory.stop is not Stop.ANSWERED:
            show_line("stopped by", str(trajectory.stop))
        say()
        show_results("evidence", supporting_passages(trajectory), around=trajectory.answer)
    say(f"\n{trajectory.answer or f'No answer ({trajectory.stop}).'}", "bold")


class _Narrator:
    """Shown a growing trajectory, it tells each finished step once."""

    def __init__(self) -> None:
        self._told: tuple[Step, ...] = ()

    def __call__(self, trajectory: Trajectory) -> None:
        steps = tuple(s for s in trajectory.steps if not getattr(s, "awaits_tools", False))
        for number, step in enumerate(steps):
            if self._told[number : number + 1] != (step,):
                _tell(step)
        self._told = steps


def _tell(step: Step) -> None:
    if isinstance(step, ContextReset):
        show_line("harness", "The context is emptied.", "yellow")
    elif isinstance(step, Note):
        show_line("harness", step.text, "yellow")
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
