"""Stage 2: rewrite the model's bad queries, replay from there, and train on the difference.

Beyond the SmartSearch paper: the loss starts at the fork, where a pair's trajectories first differ.
A rewrite that leaks the answer is also discarded.
"""

import asyncio
from collections.abc import Iterable, Iterator, Sequence
from functools import partial

from rewriter import Method, candidates, pair_sequences, query_pair, rank
from smartsearch import train
from smartsearch.agent import Model, TokenSequence
from smartsearch.base import heading
from smartsearch.records import Group, Pair, Question, Repaired, Trajectory
from smartsearch.runs import Funnel, RecordFile, Run
from stages._cli.command import run_command
from stages._experiment import Training
from stages._scoring import score_and_export, show_scores
from stages._sections import DpoConfig

Pairs = Iterator[Pair | str]  # In place of a pair, a text gives the reason that there is none.


def train_dpo(experiment: Training, model: Model) -> Model:
    heading("Stage 2: DPO on rewritten queries")
    run, settings = experiment.run, experiment.config.dpo
    questions = experiment.training_questions("dpo", settings.questions)
    if settings.query_groups:
        pairs = pair_queries(run, model, experiment.method(), questions, settings.query_groups)
    elif settings.rewrite:
        method = experiment.repairing_method(questions)  # The usual method, plus a rewriter.
        rollouts = roll_out(run, model, method, questions, settings.samples)
        count_repairs(run, rollouts)
        pairs = pair_trajectories(rollouts, settings)
    else:  # A question's samples are paired with each other, so it needs two.
        rollouts = roll_out(run, model, experiment.method(), questions, max(2, settings.samples))
        pairs = pair_trajectories(rollouts, settings)

    trained = train.dpo(
        model,
        make_examples(run, model, pairs, settings.train.max_tokens),
        experiment.destination("dpo"),
        settings.train,
        beta=settings.beta,
        lora_rank=settings.lora_rank,
        seed=experiment.config.seed,
        likelihood=settings.likelihood,
    )
    return score_and_export(experiment, "dpo", experiment.model(trained.path))


def roll_out(
    run: Run, model: Model, method: Method, questions: Sequence[Question], samples: int
) -> RecordFile[list[Repaired]]:
    """Sample trajectories for each question. The method rewrites and replays their bad rounds."""
    replayer = method.replayer(method.policy(model))

    async def sample(question: Question) -> list[Repaired]:
        starts = [Trajectory.start(question, "dpo", number) for number in range(samples)]
        return await asyncio.gather(*(replayer.roll_out(question, start) for start in starts))

    by_id = {question.id: question for question in questions}
    cache_key = (model, method, samples)
    return run.records("dpo/rollouts", cache_key, list[Repaired], by_id, sample)


def pair_trajectories(rollouts: Iterable[list[Repaired]], settings: DpoConfig) -> Pairs:
    """Rank the trajectories two by two."""
    for first, second in candidates(rollouts, settings.rewrite):
        pair = rank(first, second, by_queries=settings.rank_by_queries, at_fork=settings.at_fork)
        judged = first.fully_judged and second.fully_judged
        yield pair or ("with neither side better" if judged else "with an unjudged query")


def pair_queries(
    run: Run, model: Model, method: Method, questions: Sequence[Question], size: int
) -> Pairs:
    """Sample a query group for each question, and pair its best query with its worst."""
    build = partial(method.query_groups(method.policy(model), size).build, step=0)
    # Where there is nothing to find, no query is better than another.
    by_id = {question.id: question for question in questions if not question.is_unanswerable}
    for group in run.records("dpo/groups", (model, method, size), Group, by_id, build):
        yield query_pair(group) or "with no good query that beats another"


def make_examples(
    run: Run, model: Model, ranked: Pairs, max_tokens: int
) -> list[tuple[TokenSequence, TokenSequence]]:
    """Return the tokens of each pair's chosen and rejected side, and count what is left out."""
    funnel = Funnel("dpo", "pairs")
    pairs = []
    for pair in ranked:
        if isinstance(pair, str):
            funnel.drop(pair)
            continue
        chosen, rejected = pair_sequences(pair, model.renderer)
        if max(len(chosen.ids), len(rejected.ids)) > max_tokens:
            funnel.drop("longer than dpo.train.max_tokens")
            continue
        funnel.keep()
        pairs.append((chosen, rejected))
    funnel.report(run)
    funnel.require_any(
        "Pairs need a model that searches and still makes bad queries. If it does not search, "
        "train stage 1 for longer. Otherwise raise dpo.questions or dpo.samples, or keep "
        f"{model.path}, which can be served as it is."
    )
    return pairs


def count_repairs(run: Run, rollouts: Iterable[list[Repaired]]) -> None:
    """Report how many rollouts had a bad query, and how many of the rewrites were replayed."""
    sampled = Funnel("dpo", "rollouts")
    rewritten = Funnel("dpo", "bad queries")
    for samples in rollouts:
        for sample in samples:
            if sample.repairs:
                sampled.keep()
            else:
                sampled.drop("with no bad query" if sample.original.verdicts else "with no search")
            for repair in sample.repairs:
                if repair.discarded:
                    rewritten.drop(f"whose {repair.discarded}")  # As in "whose rewrite was empty".
                else:
                    rewritten.keep()
    sampled.report(run)
    rewritten.report(run)


def main(experiment: Training) -> None:
    model = experiment.begin_training(["dpo"])
    train_dpo(experiment, model)
    show_scores(experiment)


if __name__ == "__main__":
    run_command("dpo", main)
