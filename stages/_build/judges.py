"""Builds the grader, with its judges of searches and of answers."""

import dataclasses
from collections.abc import Iterable
from pathlib import Path

from judge import (
    ENCODER,
    INSTRUCTIONS,
    Calibrated,
    Calibration,
    CrossEncoderJudge,
    EncoderStudent,
    EvidenceJudge,
    GoldJudge,
    Grader,
    GuidedJudge,
    ModelJudge,
    NoJudge,
    NoveltyRule,
    ReaderJudge,
    SecondOpinion,
    StudentSpec,
    UsefulnessJudge,
)
from smartsearch.base import SmartSearchError
from smartsearch.data import has_sentence_answers
from smartsearch.evaluation import AnswerJudge, F1Threshold, ModelAnswerJudge
from smartsearch.llm import CachedChat, LocalChat, model_key
from smartsearch.logs import Trace
from smartsearch.retrieval import CrossEncoder
from smartsearch.runs import OutageMeter
from stages._build.models import cached, chat, greet_endpoints, role_model
from stages._build.plugins import build_plugin
from stages._build.sources import data, logs
from stages._config import AgentConfig, EvaluateCommand, JudgingConfig, TrainingConfig
from stages._loaded import Loaded, shared
from stages._sections import JudgeKind

_MODEL_KINDS = ("local", "endpoint")


@shared
def grader(
    config: JudgingConfig, loaded: Loaded, kind: JudgeKind | None = None, lenient: bool = False
) -> Grader:
    """Build the grader. A `lenient` one leaves a round unjudged in an outage, and goes on."""
    settings = config.judge
    if settings.max_repeated >= config.retriever.top_k:
        raise SmartSearchError(
            f"judge.max_repeated={settings.max_repeated} must be below retriever.top_k="
            f"{config.retriever.top_k}, or every search is novel. Use 0 at top 1 or 2."
        )
    judge = _judge(config, loaded, kind or settings.kind) if settings.rounds else NoJudge()
    novelty = NoveltyRule(settings.max_repeated)
    outages = OutageMeter("the judge", config.max_outage_rate)
    return Grader(judge, novelty, answer_judge(config, loaded), outages, lenient)


def _judge(config: JudgingConfig, loaded: Loaded, kind: JudgeKind) -> UsefulnessJudge:
    """Build a judge of this kind. The one in `judge=` may pass its unsure rounds to a model."""
    settings = config.judge
    first = _calibrated(config, loaded, kind)
    if not settings.second_opinion or kind != settings.kind:
        return first
    return SecondOpinion(first, _prompted_judge(config, loaded, settings.second_opinion))


def _prompted_judge(config: JudgingConfig, loaded: Loaded, kind: JudgeKind) -> ModelJudge:
    """Build the judge of a language model that was not trained to be one."""
    spec = StudentSpec(config.judge.instructions or INSTRUCTIONS)
    judge = _model_judge(config, chat(config, loaded, "judge", kind), spec)
    return GuidedJudge(**vars(judge)) if _is_guided(config, kind) else judge


def _is_guided(config: JudgingConfig, kind: JudgeKind) -> bool:
    if config.judge.guided is None:
        return kind == "teacher" and config.teacher.guided
    return config.judge.guided and kind in (*_MODEL_KINDS, "teacher")


def _calibrated(config: JudgingConfig, loaded: Loaded, kind: JudgeKind) -> UsefulnessJudge:
    """Build a judge of this kind, with `judge.calibration` if that was fitted to it."""
    judge = uncalibrated_judge(config, loaded, kind)
    path = config.judge.calibration
    if not path:
        return judge
    fit = Calibration.read(Path(path))
    if fit.judge == judge_name(config, kind):
        return Calibrated(judge, fit)
    # It may be for another judge of this command, such as the one that a student learns from.
    if kind != config.judge.kind or fit.judge == judge_name(config, config.labeller):
        return judge
    raise SmartSearchError(
        f"{path} was fitted to the judge {fit.judge}, and this is {judge_name(config, kind)}."
    )


def judge_name(config: JudgingConfig, kind: JudgeKind) -> str:
    """Return the name by which a calibration knows its judge, such as "endpoint (NAME)"."""
    settings = config.judge
    student = config.student if kind == "student" else None
    models = {
        "cross_encoder": settings.cross_encoder,
        "reader": settings.reader,
        "custom": (settings.custom or {}).get("_target_"),
        "endpoint": settings.model,
        "local": settings.model,
        "teacher": config.teacher.model,
        "student": model_key(str(student)) if student else None,
    }
    name = f"{kind} ({models[kind]})" if kind in models else kind
    return f"guided {name}" if _is_guided(config, kind) else name


@shared
def uncalibrated_judge(config: JudgingConfig, loaded: Loaded, kind: JudgeKind) -> UsefulnessJudge:
    settings = config.judge
    if kind == "evidence":
        return EvidenceJudge()
    if kind == "gold":
        return GoldJudge()
    if kind == "custom":
        custom: UsefulnessJudge = build_plugin("judge.custom", settings.custom, "assess", "explain")
        return custom
    if kind == "reader":
        return ReaderJudge(
            settings.reader, settings.cross_encoder, settings.threshold, config.hardware.device
        )
    if kind == "cross_encoder":
        return CrossEncoderJudge(settings.cross_encoder, settings.threshold, config.hardware.device)
    if kind != "student":
        judge = _prompted_judge(config, loaded, kind)
    elif config.student:
        folder = config.student
        judge = student(config, loaded, str(folder), StudentSpec.load(folder), folder / ENCODER)
    else:
        raise SmartSearchError(
            f"{config.run_dir} has no student. Run `smartsearch distill` first, "
            "or give judge.path= or from_run=."
        )
    threshold = settings.threshold
    if threshold is None:
        return judge
    return dataclasses.replace(judge, threshold=threshold, threshold_without_answer=threshold)


def student(
    config: JudgingConfig, loaded: Loaded, path: str, spec: StudentSpec, encoder: Path | None
) -> ModelJudge:
    """Build a distilled judge. If it has an `encoder`, that gives its verdicts."""
    local = role_model(config, loaded, path, "judge")
    weights = LocalChat(local, local.cache_key)
    judge = _model_judge(config, cached(config, loaded, weights, "judge"), spec)
    if encoder is None or not encoder.is_dir():
        return judge
    reader = CrossEncoder(str(encoder), config.hardware.device)
    return EncoderStudent(**vars(judge), encoder=reader, encoder_key=model_key(str(encoder)))


def _model_judge(config: JudgingConfig, model: CachedChat, spec: StudentSpec) -> ModelJudge:
    return ModelJudge(
        model,
        spec.instructions,
        max_tokens=config.judge.max_tokens,
        reply_tokens=config.judge.reply_tokens,
        show_answer=config.judge.show_answer,
        threshold=spec.threshold,
        threshold_without_answer=spec.threshold_without_answer,
    )


def examining_grader(config: AgentConfig, loaded: Loaded) -> Grader:
    """Build the grader of an evaluation."""
    answers = answer_judge(config, loaded, scoring=True)
    return dataclasses.replace(grader(config, loaded, lenient=True), answers=answers)


def answer_judge(
    config: JudgingConfig, loaded: Loaded, falls_back: bool = True, scoring: bool = False
) -> AnswerJudge:
    """Build the judge of the answers that are trained on or, with `scoring`, that are scored."""
    by_f1 = F1Threshold(config.correct_f1)
    if not needs_answer_model(config, loaded, scoring):
        return by_f1
    needed_by = "correctness=judge"
    if config.correctness == "auto":
        needed_by = "Many gold answers are sentences. Marking them, unless you set correctness=f1,"
    model = large_chat(config, loaded, needed_by)
    name = config.judge.model if config.labeller in _MODEL_KINDS else config.teacher.model
    outages = OutageMeter("the judge of answers", config.max_outage_rate)
    return ModelAnswerJudge(model, by_f1, outages, falls_back, str(name))


def needs_answer_model(config: JudgingConfig, loaded: Loaded, scoring: bool) -> bool:
    """Return whether a model judges answers, as by default it does where they are sentences."""
    if config.correctness != "auto":
        return config.correctness == "judge"
    if not isinstance(config, AgentConfig if scoring else TrainingConfig):
        return False
    if config.searcher.enabled and not (scoring and config.reader.kind):
        return False  # Nobody writes an answer.
    splits = ["train", "valid", "eval"] if scoring else ["train"]
    if isinstance(config, EvaluateCommand) and config.data.sets:
        splits = [f"sets.{name}" for name in config.data.sets]
    files = [data(config, loaded).read(split) for split in splits]
    if isinstance(config, TrainingConfig) and config.traces and not scoring:
        files.append([trace.question for trace in logs(config, loaded).traces])
    return any(map(has_sentence_answers, files))


def large_chat(config: JudgingConfig, loaded: Loaded, needed_by: str) -> CachedChat:
    """Build the chat of the large judge, or else the teacher's. A student knows one task alone."""
    if config.labeller not in _MODEL_KINDS and config.teacher.kind not in _MODEL_KINDS:
        raise SmartSearchError(
            f"{needed_by} needs a language model: a local or endpoint judge or teacher. Add "
            "judge=endpoint judge.base_url=URL judge.model=NAME, or judge=local judge.model=NAME."
        )
    return chat(config, loaded, "judge", config.labeller)


def require_hops(kind: JudgeKind, logged: Iterable[Trace]) -> None:
    """Refuse the evidence judge for logs in which no question has gold hops."""
    if kind == "evidence" and not any(trace.question.hops for trace in logged):
        raise SmartSearchError(
            "The evidence judge needs gold hops, and none of these questions has any. Name their "
            "file in data.train or data.eval, or choose another judge, such as judge=reader."
        )


async def prepare_to_judge(
    config: JudgingConfig, loaded: Loaded, kind: JudgeKind, logged: Iterable[Trace]
) -> Grader:
    """Build a lenient grader for logs, and find what would stop it before any model is loaded."""
    require_hops(kind, logged)
    lenient = grader(config, loaded, kind, lenient=True)
    await greet_endpoints(loaded)
    return lenient
