"""Builds the grader, the rewriter, the reward and the advantage."""

import dataclasses
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import cast

from judge import (
    Advantage,
    CrossEncoderJudge,
    EvidenceJudge,
    Grader,
    GroupAdvantage,
    InformationGain,
    ModelJudge,
    NoveltyRule,
    ReaderJudge,
    UsefulnessJudge,
    VerdictAdvantage,
)
from judge import _calibration as calibration
from judge._model import INSTRUCTIONS
from judge._student import ENCODER, EncoderStudent, StudentSpec
from judge._usefulness import NoJudge
from rewriter import BestRewrite, EvidenceRewriter, ModelRewriter, Replayer, Rewriter
from smartsearch._base import SmartSearchError
from smartsearch._base.hashing import key_of
from smartsearch._data.reasoning import thought
from smartsearch._evaluation.answer_judge import AnswerJudge, F1Threshold, ModelAnswerJudge
from smartsearch._runs.outages import OutageMeter
from smartsearch._runs.stored import read_versioned
from smartsearch.agent import Agent
from smartsearch.agent._policy import TokenPolicy
from smartsearch.llm import CachedChat
from smartsearch.llm._chat import LocalChat
from smartsearch.llm._checkpoints import model_key
from smartsearch.logs import Trace
from smartsearch.records import Graded, Question, Reward, Trajectory
from smartsearch.retrieval._ranking import CrossEncoder
from stages._build.models import cached, chat, greet_endpoints, role_model
from stages._build.plugins import build_plugin
from stages._build.toolbox import sampling_key, search_tool
from stages._config import Config, JudgeKind
from stages._pool import Pool, shared

_VERLS_ADVANTAGE = re.compile(r"\W*algorithm\.(?:adv_estimator|norm_adv_by_std|use_kl_in_reward)")


@shared
def grader(
    config: Config, pool: Pool, kind: JudgeKind | None = None, lenient: bool = False
) -> Grader:
    """Scores and audits are `lenient`: they show what is unjudged, and judge it on a rerun."""
    settings = config.judge
    if settings.max_repeated >= config.retriever.top_k:
        raise SmartSearchError(
            f"judge.max_repeated={settings.max_repeated} must be below retriever.top_k="
            f"{config.retriever.top_k}, or every search is novel. Use 0 at top 1 or 2."
        )
    judge = _calibrated(config, pool, kind or settings.kind) if settings.rounds else NoJudge()
    novelty, outages = (
        NoveltyRule(settings.max_repeated),
        OutageMeter("the judge", config.max_outage_rate),
    )
    return Grader(judge, novelty, answer_judge(config, pool), outages, lenient)


def _calibrated(config: Config, pool: Pool, kind: JudgeKind) -> UsefulnessJudge:
    """A calibration is of the judge in `judge=`, or of a student's teacher. Others go without."""
    judge, path = _judge(config, pool, kind), config.judge.calibration
    if not path:
        return judge
    fit = read_versioned(Path(path), calibration.Calibration, calibration.FORMAT)
    if fit.judge == judge_name(config, kind):
        return calibration.Calibrated(judge, fit)
    if kind != config.judge.kind or fit.judge == judge_name(config, config.labeller):
        return judge
    raise SmartSearchError(
        f"{path} was fitted to the judge {fit.judge}, and this is {judge_name(config, kind)}."
    )


def judge_name(config: Config, kind: JudgeKind) -> str:
    settings = config.judge
    models = {
        "cross_encoder": settings.cross_encoder,
        "reader": settings.reader,
        "custom": (settings.custom or {}).get("_target_"),
        "endpoint": settings.model,
        "local": settings.model,
        "teacher": config.teacher.model,
        "student": kind == "student" and config.student and model_key(str(config.student)),
    }
    return f"{kind} ({models[kind]})" if kind in models else kind


@shared
def _judge(config: Config, pool: Pool, kind: JudgeKind) -> UsefulnessJudge:
    settings = config.judge
    if kind == "evidence":
        return EvidenceJudge()
    if kind == "custom":
        own: UsefulnessJudge = build_plugin("judge.custom", settings.custom, "assess", "explain")
        return own
    if kind == "reader":
        models = (settings.reader, settings.cross_encoder)
        return ReaderJudge(*models, settings.threshold, config.hardware.device)
    if kind == "cross_encoder":
        return CrossEncoderJudge(settings.cross_encoder, settings.threshold, config.hardware.device)
    if kind != "student":
        spec = StudentSpec(settings.instructions or INSTRUCTIONS)
        judge = _model_judge(config, chat(config, pool, "judge", kind), spec)
    elif folder := config.student:
        judge = student(config, pool, str(folder), StudentSpec.load(folder), folder / ENCODER)
    else:
        raise SmartSearchError(
            f"{config.run_dir} has no student. Run judge.distill first, or give judge.path= or "
            "from_run=."
        )
    if (least := settings.threshold) is None:
        return judge
    return dataclasses.replace(judge, threshold=least, threshold_without_answer=least)


def student(
    config: Config, pool: Pool, path: str, spec: StudentSpec, encoder: Path | None
) -> ModelJudge:
    local = role_model(config, pool, path, "judge")
    weights = LocalChat(local, local.cache_key)
    judge = _model_judge(config, cached(config, pool, weights, "judge"), spec)
    if encoder is None or not encoder.is_dir():
        return judge
    reader = CrossEncoder(str(encoder), config.hardware.device)
    return EncoderStudent(**vars(judge), encoder=reader, encoder_key=model_key(str(encoder)))


def _model_judge(config: Config, model: CachedChat, spec: StudentSpec) -> ModelJudge:
    settings, thresholds = config.judge, (spec.threshold, spec.threshold_without_answer)
    sizes = (settings.max_tokens, settings.reply_tokens)
    return ModelJudge(model, spec.instructions, *sizes, settings.show_answer, *thresholds)


def answer_judge(config: Config, pool: Pool, falls_back: bool = True) -> AnswerJudge:
    by_f1 = F1Threshold(config.correct_f1)
    if config.correctness == "f1":
        return by_f1
    outages = OutageMeter("the judge of answers", config.max_outage_rate)
    return ModelAnswerJudge(
        large_chat(config, pool, "correctness=judge"), by_f1, outages, falls_back
    )


def large_chat(config: Config, pool: Pool, needed_by: str) -> CachedChat:
    """The large judge where there is one, else the teacher. A student knows one task alone."""
    if config.labeller not in ("local", "endpoint") and config.teacher.kind == "scripted":
        raise SmartSearchError(
            f"{needed_by} needs a language model: a local or endpoint judge or teacher."
        )
    return chat(config, pool, "judge", config.labeller)


def require_hops(kind: JudgeKind, logged: Iterable[Trace]) -> None:
    """In logs, the evidence judge leaves the questions without hops unjudged."""
    if kind == "evidence" and not any(trace.question.hops for trace in logged):
        raise SmartSearchError(
            "The evidence judge needs gold hops, and none of these questions has any. Name their "
            "file in data.train or data.eval, or choose another judge, such as judge=reader."
        )


async def prepare_to_judge(
    config: Config, pool: Pool, kind: JudgeKind, logged: Iterable[Trace]
) -> Grader:
    """Finds what would stop the judging of logs, before any model is loaded."""
    require_hops(kind, logged)
    lenient = grader(config, pool, kind, lenient=True)
    await greet_endpoints(pool)
    return lenient


def rewriter(
    config: Config, pool: Pool, questions: Iterable[Question], beside: JudgeKind | None = None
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
        writer = ModelRewriter(chat(config, pool, "rewriter", kind), instructions, *sizes)
    elif isinstance(judge := _judge(config, pool, beside), ModelJudge):
        writer = ModelRewriter(judge.chat, judge.instructions, *sizes)
    else:
        raise SmartSearchError(
            f"judge={beside} cannot rewrite queries. Choose rewriter=evidence, teacher, local, "
            "endpoint or custom."
        )
    return writer


def best_rewrite(
    config: Config, pool: Pool, writer: ModelRewriter, judge: Grader, questions: Iterable[Question]
) -> Rewriter:
    if (count := config.rewriter.candidates) == 1:
        return writer
    by_id = {question.id: question for question in questions}
    search = search_tool(config, pool)
    return BestRewrite(writer, search, judge, by_id, count, config.repair.seen_names)


def replayer(
    config: Config, pool: Pool, agent: Agent, questions: Iterable[Question] | None
) -> Replayer:
    """With no `questions` it rewrites nothing."""
    if questions is None:
        return Replayer(agent, grader(config, pool), None)
    settings, by_id = config.repair, {question.id: question for question in questions}
    writer = _repairer(config, pool, by_id.values())

    def think(before: Trajectory) -> str:
        return thought(by_id[before.question_id], before.rounds, config.teacher.reasons)

    switches = (
        settings.seen_names,
        settings.whole_turns,
        think if _thinks(config, writer) else None,
    )
    return Replayer(agent, grader(config, pool), writer, *switches)


def _repairer(config: Config, pool: Pool, questions: Iterable[Question]) -> Rewriter:
    if isinstance(found := rewriter(config, pool, questions), ModelRewriter):
        return best_rewrite(config, pool, found, grader(config, pool), questions)
    if not isinstance(found, EvidenceRewriter):
        return found
    search = search_tool(config, pool) if config.repair.tries_wordings else None
    return dataclasses.replace(found, search=search, by_chain=config.teacher.reasons)


def _thinks(config: Config, writer: Rewriter) -> bool:
    """The script's thoughts suit only a model that learned from the script, in this run's SFT."""
    runs = (Path(run) for run in (config.run_dir, config.from_run) if run)
    has_learned = any((run / "sft/model").is_dir() for run in runs)
    is_scripted = config.teacher.kind == "scripted" and not config.traces
    return has_learned and is_scripted and isinstance(writer, EvidenceRewriter)


def repair_key(config: Config, pool: Pool) -> object:
    writer, switches = _repairer(config, pool, ()), config.repair
    if switches.seen_names or switches.whole_turns:
        return key_of(writer), switches, _thinks(config, writer)
    return key_of(writer)


def rollout_key(config: Config, pool: Pool) -> object:
    """All that shapes a graded rollout, besides its model and its question."""
    return sampling_key(config, pool), grader(config, pool).cache_key


def reward(config: Config) -> Callable[[Graded], Reward]:
    rule = config.reward
    return build_plugin("reward.custom", rule.custom, "__call__") if rule.custom else rule


def advantage(
    config: Config, policy: TokenPolicy, questions: Iterable[Question]
) -> Advantage | None:
    """None where `rl.verl` asks for one of verl's own."""
    settings, rule, credit = config.rl, config.reward, config.rl.credit
    if settings.advantage:
        return own_advantage(config)
    if any(map(_VERLS_ADVANTAGE.match, settings.verl)):
        return None
    if credit == "information_gain":
        return InformationGain(policy, {question.id: question for question in questions})
    is_ours = rule.process and config.judge.rounds and not rule.custom
    if credit == "verdict" or (credit == "auto" and is_ours):
        return VerdictAdvantage(likelihood=settings.likelihood, credit=rule.credit)
    return GroupAdvantage()


def own_advantage(config: Config) -> Advantage | None:
    own = config.rl.advantage
    return cast(Advantage, build_plugin("rl.advantage", own, "__call__")) if own else None
