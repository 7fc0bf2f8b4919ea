"""Stage 1: imitate a teacher, but only where its answer and all of its queries were good."""

from judge.screening import screening_fault
from smartsearch.console import heading, say
from smartsearch.records.question import Question
from smartsearch.records.trajectory import Trajectory
from smartsearch.records.verdict import Graded
from smartsearch.runs.funnel import Funnel
from stages.scoring import score_model, show_scores
from stages.training.jobs import describe_change
from stages.training.trl_launch import SftExample, train_with_trl
from stages.wiring.command import run_command
from stages.wiring.models import Model
from stages.wiring.workspace import Workspace


def train_sft(workspace: Workspace, base: Model) -> Model:
    heading("Stage 1: screened SFT")
    config, parts, run = workspace.config, workspace.parts, workspace.run

    async def demonstrate(item: tuple[Question, int]) -> Graded:
        question, sample = item
        trajectory = await parts.teacher().run(Trajectory.start(question, "sft", sample))
        return await parts.grader.grade(question, trajectory)

    questions = workspace.training_questions("sft", config.sft.questions)
    items = {f"{q.id}/{n}": (q, n) for q in questions for n in range(config.sft.samples)}
    inputs = (parts.identity, config.teacher)
    demonstrations = run.records("sft/demonstrations", inputs, Graded, items, demonstrate)

    funnel, examples = Funnel("sft", "teacher trajectories"), list[SftExample]()
    for graded in demonstrations:
        sequences = base.protocol.training_sequences(graded.trajectory)
        too_long = any(len(sequence.ids) > config.sft.train.max_tokens for sequence in sequences)
        fault = screening_fault(graded, config.sft.screen_queries)
        if funnel.passes(fault or ("longer than sft.train.max_tokens" if too_long else None)):
            examples += map(SftExample.of, sequences)
    funnel.report(run)
    funnel.require_any(
        "Check that data.corpus holds the evidence, raise retriever.top_k or "
        "retriever.passage_words, or set sft.screen_queries=false."
    )

    model = train_with_trl(workspace, "sft", base, examples, config.sft.train)
    say(describe_change(run.folder / "sft/training", "loss", "Loss"))
    score_model(workspace, "sft", model)
    return model


def main(workspace: Workspace) -> None:
    base = workspace.begin_training("sft")
    score_model(workspace, "base", base)
    train_sft(workspace, base)
    show_scores(workspace)


if __name__ == "__main__":
    run_command("sft", main)
