"""Stage 2: rewrite the model's bad queries, replay from there, and train on the difference.

Beyond the paper: the loss starts at the fork, and a rewrite that leaks the answer is discarded.
"""

import asyncio
from collections.abc import Iterable

from rewriter import pair_sequences, rank
from rewriter._pairs import candidates
from smartsearch import train
from smartsearch.agent import Model
from smartsearch.base import heading
from smartsearch.records import Question, Repaired, Trajectory
from smartsearch.runs._funnel import Funnel
from smartsearch.runs._record_file import RecordFile
from stages import _build as build
from stages._cli.command import run_command
from stages._experiment import Experiment
from stages._scoring import score_and_export, show_scores


def train_dpo(experiment: Experiment, model: Model) -> Model:
    heading("Stage 2: DPO on rewritten queries")
    config, settings = experiment.config, experiment.config.dpo
    rollouts = _roll_out(experiment, model)

    funnel, pairs = Funnel("dpo", "pairs"), []
    if settings.rewrite:
        _count_repairs(experiment, rollouts)
    for first, second in candidates(rollouts, settings.rewrite):
        if (pair := rank(first, second, settings.rank_by_queries, settings.at_fork)) is None:
            judged = first.fully_judged and second.fully_judged
            funnel.passes("with neither side better" if judged else "with an unjudged query")
            continue
        chosen, rejected = pair_sequences(pair, model.renderer)
        too_long = max(len(chosen.ids), len(rejected.ids)) > settings.train.max_tokens
        if funnel.passes("longer than dpo.train.max_tokens" if too_long else None):
            pairs.append((chosen, rejected))
    funnel.report(experiment.run)
    funnel.require_any(
        "Pairs need a model that searches and still makes bad queries. If it does not search, "
        "train stage 1 for longer. Otherwise raise dpo.questions or dpo.samples, or keep "
        f"{model.path}, which can be served as it is."
    )

    method = (settings.train, settings.beta, settings.lora_rank, config.seed, settings.likelihood)
    trained = train.dpo(model, pairs, experiment.output("dpo"), *method)
    return score_and_export(experiment, "dpo", experiment.model(trained.path))


def _roll_out(experiment: Experiment, model: Model) -> RecordFile[list[Repaired]]:
    """Samples from the model. Each bad round is rewritten and replayed."""
    config, loaded, settings = experiment.config, experiment.loaded, experiment.config.dpo
    questions = {q.id: q for q in experiment.training_questions("dpo", settings.questions)}
    samples = settings.samples if settings.rewrite else max(2, settings.samples)
    agent = build.agent(config, loaded, model.policy(config.agent, config.seed))
    replayer = build.replayer(
        config, loaded, agent, questions.values() if settings.rewrite else None
    )

    async def roll_out(question: Question) -> list[Repaired]:
        starts = (Trajectory.start(question, "dpo", n) for n in range(samples))
        return await asyncio.gather(*(replayer.roll_out(question, start) for start in starts))

    rewriting = settings.rewrite and build.repair_key(config, loaded)
    inputs = (model.cache_key, build.rollout_key(config, loaded), samples, rewriting)
    return experiment.run.records("dpo/rollouts", inputs, list[Repaired], questions, roll_out)


def _count_repairs(experiment: Experiment, rollouts: Iterable[list[Repaired]]) -> None:
    sampled, rewritten = Funnel("dpo", "rollouts"), Funnel("dpo", "bad queries")
    for sample in (sample for samples in rollouts for sample in samples):
        searched = "with no bad query" if sample.original.verdicts else "with no search"
        sampled.passes(None if sample.repairs else searched)
        for repair in sample.repairs:
            rewritten.passes(repair.discarded and f"whose {repair.discarded}")
    sampled.report(experiment.run)
    rewritten.report(experiment.run)


def main(experiment: Experiment) -> None:
    train_dpo(experiment, experiment.begin_training("dpo"))
    show_scores(experiment)


if __name__ == "__main__":
    run_command("dpo", main)
