"""Stage 1: imitate a teacher, but only where its answer and all of its queries were good.

Beyond the paper: a correct trajectory may be kept with its bad turns masked, to teach recovery.
"""

from collections.abc import Iterable

from msgspec.structs import replace

from judge._screening import CoarseFilter, bad_turns, screening_fault
from smartsearch import train
from smartsearch.agent import Model, Renderer, TokenSequence
from smartsearch.base import SmartSearchError, heading, say
from smartsearch.evaluation._answer_judge import ModelAnswerJudge
from smartsearch.logs import Trace
from smartsearch.records import Graded, Question, Trajectory
from smartsearch.runs._funnel import Funnel
from smartsearch.runs._record_file import RecordFile
from stages import _build as build
from stages._cli.command import run_command
from stages._experiment import Experiment
from stages._headroom import show_headroom
from stages._scoring import evaluate, score_and_export, show_scores
from stages._selection import Decisions, mark_turns
from stages.pretrain import pretrain


def train_sft(experiment: Experiment, base: Model) -> Model:
    heading("Stage 1: screened SFT")
    config, funnel = experiment.config, Funnel("sft", "teacher trajectories")
    demonstrations = (
        _logged(experiment, funnel) if config.traces else _demonstrated(experiment, base)
    )
    sequences = screen(experiment, demonstrations, base.renderer, funnel)
    method = (config.sft.train, config.seed, config.sft.lora_rank)
    trained = train.sft(base, sequences, experiment.destination("sft"), *method)
    model = score_and_export(experiment, "sft", experiment.model(trained.path))
    show_headroom(experiment, model)
    return model


def screen(
    experiment: Experiment, demonstrations: Iterable[Graded], renderer: Renderer, funnel: Funnel
) -> list[TokenSequence]:
    """Keeps those with a correct answer, a valid format and only good rounds to train on."""
    settings, run = experiment.config.sft, experiment.run
    coarse = CoarseFilter(settings.drop_loops, settings.least_calls, settings.drop_duplicates)
    decisions, kept = Decisions(), dict[str, Trajectory]()

    def too_long(trajectory: Trajectory) -> str | None:
        longest = max(len(sequence.ids) for sequence in renderer.training_sequences(trajectory))
        return "longer than sft.train.max_tokens" if longest > settings.train.max_tokens else None

    for graded in demonstrations:
        trajectory = graded.trajectory.in_words()
        fault = screening_fault(graded, settings.screen_queries, settings.screen_turns)
        if fault := fault or too_long(trajectory) or coarse.fault(trajectory):
            decisions.dropped[trajectory.id] = fault
        if funnel.passes(fault):
            kept[trajectory.id] = trajectory
            if settings.screen_queries and (bad := bad_turns(graded)):
                decisions.masked[trajectory.id] = bad
    funnel.report(run)
    if decisions.masked:
        say(f"  {len(decisions.masked)} of those kept have a bad query, whose turn is masked.")
    if kept and settings.fine_filter.enabled:
        for name, marked in mark_turns(experiment, kept).items():
            decisions.masked[name] = sorted({*marked, *decisions.masked.get(name, ())})
    decisions.save(run.folder)
    funnel.require_any(
        "Check that data.corpus holds the evidence, raise retriever.top_k or "
        "retriever.passage_words, or set sft.screen_queries=false."
    )
    return [
        sequence
        for name, trajectory in kept.items()
        for sequence in renderer.training_sequences(
            trajectory, masked=decisions.masked.get(name, ())
        )
        if 1 in sequence.mask
    ]


def _demonstrated(experiment: Experiment, student: Model) -> RecordFile[Graded]:
    config, settings, method = experiment.config, experiment.config.sft, experiment.method()
    teacher = build.teacher(config, experiment.loaded, experiment.data.splits.train_by_id)
    agent = method.agent(teacher.policy(method.limits, method.seed), student)

    async def demonstrate(item: tuple[Question, int]) -> Graded:
        question, sample = item
        trajectory = await agent.run(Trajectory.start(question, "sft", sample))
        return await method.grader.grade(question, trajectory)

    questions = experiment.training_questions("sft", settings.questions)
    items = {f"{q.id}/{n}": (q, n) for q in questions for n in range(settings.samples)}
    inputs = (method, teacher)
    return experiment.run.records("sft/demonstrations", inputs, Graded, items, demonstrate)


def _logged(experiment: Experiment, funnel: Funnel) -> RecordFile[Graded]:
    grader, items = build.grader(experiment.config, experiment.loaded), {}
    checker = grader.answers if isinstance(grader.answers, ModelAnswerJudge) else None
    traces = build.logs(experiment.config, experiment.loaded).traces
    if not (checker or any(trace.question.answers for trace in traces)):
        raise SmartSearchError(
            "These logs have no gold answers, and SFT learns only from correct trajectories. Give "
            "the answers in data.train, or set correctness=judge with a language model as judge=, "
            "which then checks each answer against the passages that the agent found."
        )
    for trace in traces:
        if not (trace.question.text and (trace.question.answers or checker)):
            funnel.passes("with no question or gold answer in the log")
        elif experiment.data.splits.holds_out(trace.question):
            funnel.passes("on a validation or evaluation question")
        else:
            items[trace.trajectory.id] = trace

    async def grade(trace: Trace) -> Graded:
        graded = await grader.grade(trace.question, trace.trajectory)
        if checker and not trace.question.answers:
            return replace(graded, correct=await checker.is_supported(trace.trajectory))
        return graded

    return experiment.run.records("sft/demonstrations", grader.cache_key, Graded, items, grade)


def main(experiment: Experiment) -> None:
    pretrain(experiment, "sft")
    base = experiment.begin_training("sft")
    evaluate(experiment, "base", base)
    train_sft(experiment, base)
    show_scores(experiment)


if __name__ == "__main__":
    run_command("sft", main)
