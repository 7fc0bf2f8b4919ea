"""Stage 1: imitate a teacher, but only where its answer and all of its queries were good.

Beyond the paper: a correct trajectory may be kept with its bad turns masked, to teach recovery.
"""

from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from judge import Decisions, FineFilter, Grader, ScreeningSettings, screen
from rewriter import Method
from smartsearch import train
from smartsearch.agent import Model, Renderer, TokenSequence
from smartsearch.base import SmartSearchError, heading, say
from smartsearch.data import Splits
from smartsearch.evaluation import ModelAnswerJudge
from smartsearch.logs import Trace
from smartsearch.records import Graded, Question, Trajectory
from smartsearch.runs import Funnel, RecordFile, Run
from stages import _build as build
from stages._cli.command import run_command
from stages._experiment import Training
from stages._headroom import show_headroom
from stages._scoring import evaluate, held_out, score_and_export, score_plain_search, show_scores
from stages.pretrain import pretrain

_STAND_IN = "sft-stand-in"  # The ids of its trajectories begin with this.


def train_sft(experiment: Training, base: Model) -> Model:
    heading("Stage 1: screened SFT")
    config, loaded, run = experiment.config, experiment.loaded, experiment.run
    settings = config.sft
    funnel = Funnel("sft", "teacher trajectories")
    if config.traces:
        grader = build.grader(config, loaded)
        traces = build.logs(config, loaded).traces
        demonstrations = grade_logs(run, grader, traces, experiment.data.splits, funnel)
    else:
        method = experiment.method()
        teacher = build.teacher(config, loaded, experiment.data.splits.train_by_id)
        questions = experiment.training_questions("sft", settings.questions)
        stand_in = build.stand_in_teacher(config, loaded, experiment.data.splits.train_by_id)
        demonstrations = demonstrate(
            run, teacher, base, method, questions, settings.samples, stand_in
        )

    trained = train.sft(
        base,
        make_examples(experiment, demonstrations, base.renderer, funnel),
        experiment.destination("sft"),
        settings.train,
        seed=config.seed,
        lora_rank=settings.lora_rank,
    )
    model = score_and_export(experiment, "sft", experiment.model(trained.path))
    show_headroom(experiment, model)
    return model


def demonstrate(
    run: Run,
    teacher: build.Teacher,
    student: Model,
    method: Method,
    questions: Sequence[Question],
    samples: int,
    stand_in: build.Teacher | None = None,
) -> RecordFile[Graded]:
    """Sample the teacher's trajectories for each question, and grade them.

    Where the teacher fails and the `stand_in` succeeds, the stand-in's trajectory takes its place.
    """

    async def attempt(who: build.Teacher, question: Question, start: Trajectory) -> Graded:
        agent = method.agent(who.policy(method.limits, method.seed), student)
        return await method.grader.grade(question, await agent.run(start))

    async def sample(item: tuple[Question, int]) -> Graded:
        question, number = item
        taught = await attempt(teacher, question, Trajectory.start(question, "sft", number))
        if stand_in is None or (taught.correct and taught.good_rounds):
            return taught
        second = await attempt(stand_in, question, Trajectory.start(question, _STAND_IN, number))
        return second if second.correct else taught

    items = {f"{q.id}/{n}": (q, n) for q in questions for n in range(samples)}
    cache_key = (method, teacher, stand_in) if stand_in else (method, teacher)
    return run.records("sft/demonstrations", cache_key, Graded, items, sample)


def grade_logs(
    run: Run, grader: Grader, traces: Iterable[Trace], splits: Splits, funnel: Funnel
) -> RecordFile[Graded]:
    """Grade the logged trajectories that may be trained on, in place of a teacher's."""
    answer_judge = grader.answers if isinstance(grader.answers, ModelAnswerJudge) else None
    if not (answer_judge or any(trace.question.answers for trace in traces)):
        raise SmartSearchError(
            "These logs have no gold answers, and SFT learns only from correct trajectories. Give "
            "the answers in data.train, or set correctness=judge with a language model as judge=, "
            "which then checks each answer against the passages that the agent found."
        )
    usable = {}
    for trace in traces:
        can_be_checked = trace.question.answers or answer_judge
        if not (trace.question.text and can_be_checked):
            funnel.drop("with no question or gold answer in the log")
        elif splits.holds_out(trace.question):
            funnel.drop("on a validation or evaluation question")
        else:
            usable[trace.trajectory.id] = trace

    async def grade(trace: Trace) -> Graded:
        graded = await grader.grade(trace.question, trace.trajectory)
        if answer_judge and not trace.question.answers:
            return replace(graded, correct=await answer_judge.is_supported(trace.trajectory))
        return graded

    return run.records("sft/demonstrations", grader, Graded, usable, grade)


def make_examples(
    experiment: Training, demonstrations: Iterable[Graded], renderer: Renderer, funnel: Funnel
) -> list[TokenSequence]:
    """Screen the demonstrations, record what was left out, and return the tokens of the rest."""
    config, run = experiment.config, experiment.run
    settings = config.sft
    screening = ScreeningSettings(
        screen_queries=settings.screen_queries,
        screen_turns=settings.screen_turns,
        drop_loops=settings.drop_loops,
        drop_duplicates=settings.drop_duplicates,
        least_calls=settings.least_calls,
        max_tokens=settings.train.max_tokens,
    )
    screened = screen(demonstrations, renderer, screening, funnel)
    funnel.report(run)
    if stood_in := sum(name.startswith(_STAND_IN) for name in screened.kept):
        say(f"  {stood_in} of those kept were made from gold data, where the teacher had failed.")
    if screened.masked:
        say(f"  {len(screened.masked)} of those kept have a bad query, whose turn is masked.")
    if screened.kept and settings.fine_filter.enabled:
        chat = build.large_chat(config, experiment.loaded, "sft.fine_filter")
        fine_filter = FineFilter(run, chat, settings.fine_filter, config.seed)
        screened.mask(fine_filter.steps_to_mask(screened.kept))
    Decisions(screened.dropped, screened.masked).save(run.folder)
    funnel.require_any(
        "Check that data.corpus holds the evidence, raise retriever.top_k or "
        "retriever.passage_words, or set sft.screen_queries=false."
    )
    return screened.sequences()


def main(experiment: Training) -> None:
    pretrain(experiment, ["sft"])
    base = experiment.begin_training(["sft"])
    score_plain_search(experiment.config, experiment.loaded, held_out(experiment))
    evaluate(experiment, "base", base)
    train_sft(experiment, base)
    show_scores(experiment)


if __name__ == "__main__":
    run_command("sft", main)
