"""Builds a stage's method, and the rewriter in it."""

import dataclasses
from collections.abc import Iterable

from judge import INSTRUCTIONS, Grader, ModelJudge
from rewriter import BestRewrite, EvidenceRewriter, Method, ModelRewriter, Rewriter, WordingRewriter
from smartsearch.base import SmartSearchError
from smartsearch.data import ScriptedThoughts
from smartsearch.records import Question
from stages._build.judges import grader, uncalibrated_judge
from stages._build.models import chat
from stages._build.plugins import build_plugin
from stages._build.toolbox import handover, search_tool, tools
from stages._config import JudgingConfig, TrainingConfig
from stages._loaded import Loaded
from stages._sections import JudgeKind


def method(config: TrainingConfig, loaded: Loaded) -> Method:
    """Build the method that samples and grades, and repairs nothing."""
    return Method(
        tools(config, loaded),
        config.agent,
        grader(config, loaded),
        config.seed,
        handover=handover(config, loaded),
    )


def repairing_method(
    config: TrainingConfig, loaded: Loaded, questions: Iterable[Question], learned_from_script: bool
) -> Method:
    """Build the method that also repairs the bad rounds of these questions.

    A model that `learned_from_script` thinks as the scripted teacher does, so its forks may too.
    """
    by_id = {question.id: question for question in questions}
    writer = rewriter(config, loaded, by_id.values())
    think = None
    if isinstance(writer, ModelRewriter):
        writer = best_rewrite(config, loaded, writer, grader(config, loaded), by_id.values())
    elif isinstance(writer, EvidenceRewriter):
        search = search_tool(config, loaded) if config.repair.tries_wordings else None
        writer = dataclasses.replace(writer, search=search, by_chain=config.teacher.reasons)
        if learned_from_script:
            think = ScriptedThoughts(by_id, config.teacher.reasons)
    plain = method(config, loaded)
    return dataclasses.replace(plain, rewriter=writer, repair=config.repair, think=think)


def rewriter(
    config: JudgingConfig,
    loaded: Loaded,
    questions: Iterable[Question],
    beside: JudgeKind | None = None,
) -> Rewriter:
    """Build the rewriter that works `beside` a judge. The evidence rewriter reads `questions`."""
    kind, settings = config.rewriter.kind, config.judge
    beside = beside or settings.kind
    if kind == "custom":
        custom: Rewriter = build_plugin("rewriter.custom", config.rewriter.custom, "rewrite")
        return custom
    if kind == "evidence" or (kind == "judge" and beside == "evidence"):
        return EvidenceRewriter({question.id: question for question in questions})
    if kind == "wordings" or (kind == "judge" and beside == "gold"):
        by_id = {question.id: question for question in questions}
        return WordingRewriter(by_id, search_tool(config, loaded))
    if kind == "judge":
        judge = uncalibrated_judge(config, loaded, beside)
        if not isinstance(judge, ModelJudge):
            raise SmartSearchError(
                f"judge={beside} cannot rewrite queries. Choose rewriter=evidence, teacher, local, "
                "endpoint or custom."
            )
        model, instructions = judge.chat, judge.instructions
    else:
        model = chat(config, loaded, "rewriter", kind)
        instructions = settings.instructions or INSTRUCTIONS
    return ModelRewriter(model, instructions, settings.max_tokens, settings.reply_tokens)


def best_rewrite(
    config: TrainingConfig,
    loaded: Loaded,
    writer: ModelRewriter,
    judge: Grader,
    questions: Iterable[Question],
) -> Rewriter:
    """Wrap the writer so that it proposes `rewriter.candidates` queries, and keeps the best."""
    count = config.rewriter.candidates
    if count == 1:
        return writer
    by_id = {question.id: question for question in questions}
    search = search_tool(config, loaded)
    return BestRewrite(writer, search, judge, by_id, count, config.repair.seen_names)
