"""Builds the grader, with its judges of searches and of answers."""

import dataclasses
from collections.abc import Iterable
from pathlib import Path

from judge import (
    CrossEncoderJudge,
    EvidenceJudge,
    Grader,
    ModelJudge,
    NoveltyRule,
    ReaderJudge,
    UsefulnessJudge,
)
from judge import _calibration as calibration
from judge._model import INSTRUCTIONS
from judge._student import ENCODER, EncoderStudent, StudentSpec
from judge._usefulness import NoJudge
from smartsearch.base import SmartSearchError
from smartsearch.evaluation._answer_judge import AnswerJudge, F1Threshold, ModelAnswerJudge
from smartsearch.llm import CachedChat
from smartsearch.llm._chat import LocalChat
from smartsearch.llm._checkpoints import model_key
from smartsearch.logs import Trace
from smartsearch.retrieval._ranking import CrossEncoder
from smartsearch.runs._outages import OutageMeter
from smartsearch.runs._stored import read_versioned
from stages._build.models import cached, chat, greet_endpoints, role_model
from stages._build.plugins import build_plugin
from stages._config import Config, JudgeKind
from stages._loaded import Loaded, shared


@shared
def grader(
    config: Config, loaded: Loaded, kind: JudgeKind | None = None, lenient: bool = False
) -> Grader:
    """Scores and audits are `lenient`: they show what is unjudged, and judge it on a rerun."""
    settings = config.judge
    if settings.max_repeated >= config.retriever.top_k:
        raise SmartSearchError(
            f"judge.max_repeated={settings.max_repeated} must be below retriever.top_k="
            f"{config.retriever.top_k}, or every search is novel. Use 0 at top 1 or 2."
        )
    judge = _calibrated(config, loaded, kind or settings.kind) if settings.rounds else NoJudge()
    novelty = NoveltyRule(settings.max_repeated)
    outages = OutageMeter("the judge", config.max_outage_rate)
    return Grader(judge, novelty, answer_judge(config, loaded), outages, lenient)


def _calibrated(config: Config, loaded: Loaded, kind: JudgeKind) -> UsefulnessJudge:
    """A calibration is of the judge in `judge=`, or of a student's teacher. Others go without."""
    judge, path = uncalibrated_judge(config, loaded, kind), config.judge.calibration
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
def uncalibrated_judge(config: Config, loaded: Loaded, kind: JudgeKind) -> UsefulnessJudge:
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
        judge = _model_judge(config, chat(config, loaded, "judge", kind), spec)
    elif folder := config.student:
        judge = student(config, loaded, str(folder), StudentSpec.load(folder), folder / ENCODER)
    else:
        raise SmartSearchError(
            f"{config.run_dir} has no student. Run judge.distill first, or give judge.path= or "
            "from_run=."
        )
    if (least := settings.threshold) is None:
        return judge
    return dataclasses.replace(judge, threshold=least, threshold_without_answer=least)


def student(
    config: Config, loaded: Loaded, path: str, spec: StudentSpec, encoder: Path | None
) -> ModelJudge:
    local = role_model(config, loaded, path, "judge")
    weights = LocalChat(local, local.cache_key)
    judge = _model_judge(config, cached(config, loaded, weights, "judge"), spec)
    if encoder is None or not encoder.is_dir():
        return judge
    reader = CrossEncoder(str(encoder), config.hardware.device)
    return EncoderStudent(**vars(judge), encoder=reader, encoder_key=model_key(str(encoder)))


def _model_judge(config: Config, model: CachedChat, spec: StudentSpec) -> ModelJudge:
    settings, thresholds = config.judge, (spec.threshold, spec.threshold_without_answer)
    sizes = (settings.max_tokens, settings.reply_tokens)
    return ModelJudge(model, spec.instructions, *sizes, settings.show_answer, *thresholds)


def answer_judge(config: Config, loaded: Loaded, falls_back: bool = True) -> AnswerJudge:
    by_f1 = F1Threshold(config.correct_f1)
    if config.correctness == "f1":
        return by_f1
    outages = OutageMeter("the judge of answers", config.max_outage_rate)
    return ModelAnswerJudge(
        large_chat(config, loaded, "correctness=judge"), by_f1, outages, falls_back
    )


def large_chat(config: Config, loaded: Loaded, needed_by: str) -> CachedChat:
    """The large judge where there is one, else the teacher. A student knows one task alone."""
    if config.labeller not in ("local", "endpoint") and config.teacher.kind == "scripted":
        raise SmartSearchError(
            f"{needed_by} needs a language model: a local or endpoint judge or teacher."
        )
    return chat(config, loaded, "judge", config.labeller)


def require_hops(kind: JudgeKind, logged: Iterable[Trace]) -> None:
    """In logs, the evidence judge leaves the questions without hops unjudged."""
    if kind == "evidence" and not any(trace.question.hops for trace in logged):
        raise SmartSearchError(
            "The evidence judge needs gold hops, and none of these questions has any. Name their "
            "file in data.train or data.eval, or choose another judge, such as judge=reader."
        )


async def prepare_to_judge(
    config: Config, loaded: Loaded, kind: JudgeKind, logged: Iterable[Trace]
) -> Grader:
    """Finds what would stop the judging of logs, before any model is loaded."""
    require_hops(kind, logged)
    lenient = grader(config, loaded, kind, lenient=True)
    await greet_endpoints(loaded)
    return lenient
