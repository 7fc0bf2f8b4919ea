"""Builds the rewriter, and the replayer that repairs rollouts with it."""

import dataclasses
from collections.abc import Iterable
from pathlib import Path

from judge import Grader, ModelJudge
from judge._model import INSTRUCTIONS
from rewriter import BestRewrite, EvidenceRewriter, ModelRewriter, Replayer, Rewriter
from smartsearch.agent import Agent
from smartsearch.base import SmartSearchError
from smartsearch.base._hashing import key_of
from smartsearch.data._reasoning import thought
from smartsearch.records import Question, Trajectory
from stages._build.judges import grader, uncalibrated_judge
from stages._build.models import chat
from stages._build.plugins import build_plugin
from stages._build.toolbox import search_tool
from stages._config import Config, JudgeKind
from stages._loaded import Loaded


def rewriter(
    config: Config, loaded: Loaded, questions: Iterable[Question], beside: JudgeKind | None = None
) -> Rewriter:
    """`questions` are for the evidence rewriter, which reads their hops."""
    kind, settings, beside = config.rewriter.kind, config.judge, beside or config.judge.kind
    sizes = (settings.max_tokens, settings.reply_tokens)
    if kind == "custom":
        own: Rewriter = build_plugin("rewriter.custom", config.rewriter.custom, "rewrite")
        return own
    if kind == "evidence" or (kind == "judge" and beside == "evidence"):
        return EvidenceRewriter({question.id: question for question in questions})
    if kind != "judge":
        instructions = settings.instructions or INSTRUCTIONS
        writer = ModelRewriter(chat(config, loaded, "rewriter", kind), instructions, *sizes)
    elif isinstance(judge := uncalibrated_judge(config, loaded, beside), ModelJudge):
        writer = ModelRewriter(judge.chat, judge.instructions, *sizes)
    else:
        raise SmartSearchError(
            f"judge={beside} cannot rewrite queries. Choose rewriter=evidence, teacher, local, "
            "endpoint or custom."
        )
    return writer


def best_rewrite(
    config: Config,
    loaded: Loaded,
    writer: ModelRewriter,
    judge: Grader,
    questions: Iterable[Question],
) -> Rewriter:
    if (count := config.rewriter.candidates) == 1:
        return writer
    by_id = {question.id: question for question in questions}
    search = search_tool(config, loaded)
    return BestRewrite(writer, search, judge, by_id, count, config.repair.seen_names)


def replayer(
    config: Config, loaded: Loaded, agent: Agent, questions: Iterable[Question] | None
) -> Replayer:
    """With no `questions` it rewrites nothing."""
    if questions is None:
        return Replayer(agent, grader(config, loaded), None)
    settings, by_id = config.repair, {question.id: question for question in questions}
    writer = _repairer(config, loaded, by_id.values())

    def think(before: Trajectory) -> str:
        return thought(by_id[before.question_id], before.rounds, config.teacher.reasons)

    switches = (
        settings.seen_names,
        settings.whole_turns,
        think if _thinks(config, writer) else None,
    )
    return Replayer(agent, grader(config, loaded), writer, *switches)


def _repairer(config: Config, loaded: Loaded, questions: Iterable[Question]) -> Rewriter:
    if isinstance(found := rewriter(config, loaded, questions), ModelRewriter):
        return best_rewrite(config, loaded, found, grader(config, loaded), questions)
    if not isinstance(found, EvidenceRewriter):
        return found
    search = search_tool(config, loaded) if config.repair.tries_wordings else None
    return dataclasses.replace(found, search=search, by_chain=config.teacher.reasons)


def _thinks(config: Config, writer: Rewriter) -> bool:
    """The script's thoughts suit only a model that learned from the script, in this run's SFT."""
    runs = (Path(run) for run in (config.run_dir, config.from_run) if run)
    has_learned = any((run / "sft/model").is_dir() for run in runs)
    is_scripted = config.teacher.kind == "scripted" and not config.traces
    return has_learned and is_scripted and isinstance(writer, EvidenceRewriter)


def repair_key(config: Config, loaded: Loaded) -> object:
    writer, switches = _repairer(config, loaded, ()), config.repair
    if switches.seen_names or switches.whole_turns:
        return key_of(writer), switches, _thinks(config, writer)
    return key_of(writer)
