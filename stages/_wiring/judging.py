"""Builds the judges and rewriters that a config names."""

import dataclasses
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path

from judge._briefing import INSTRUCTIONS, Briefing
from judge._cross_encoder import CrossEncoderJudge
from judge._evidence import EvidenceJudge
from judge._grader import Grader
from judge._model import ModelJudge
from judge._novelty import NoveltyRule
from judge._student import StudentSpec
from judge._usefulness import NoJudge, UsefulnessJudge
from rewriter._evidence import EvidenceRewriter
from rewriter._model import ModelRewriter
from rewriter._rewrite import Rewriter
from smartsearch._errors import SmartSearchError
from smartsearch._evaluation import answer_judge
from smartsearch._evaluation.answers import AnswerJudge, F1Threshold
from smartsearch._llm.asker import Asker
from smartsearch._llm.checkpoints import model_identity
from smartsearch._records.question import Question
from smartsearch._runs.outages import OutageMeter
from stages._wiring.askers import Askers
from stages._wiring.config.roles import JudgeKind
from stages._wiring.config.root import Config
from stages._wiring.plugins import build_plugin, plugin_identity


def find_student(config: Config) -> Path | None:
    if config.judge.path:
        return Path(config.judge.path)
    folders = (Path(run) / "judge/model" for run in (config.run_dir, config.from_run) if run)
    return next((folder for folder in folders if folder.is_dir()), None)


def lacks_student(config: Config) -> bool:
    return config.judge.kind == "student" and find_student(config) is None


def labelling_kind(config: Config) -> JudgeKind:
    """The judge that a student learns from."""
    if config.judge.kind != "student":
        return config.judge.kind
    return config.judge.teacher or ("evidence" if config.teacher.kind == "scripted" else "teacher")


class Judging:
    """One kind of judge, with the rewriter and the test of answers that go with it.

    `spec` is for a student that has not yet been exported with its own.
    """

    def __init__(
        self, config: Config, askers: Askers, kind: JudgeKind, spec: StudentSpec | None = None
    ) -> None:
        self.kind = kind
        self._spec = spec
        self._config = config
        self._askers = askers

    @cached_property
    def grader(self) -> Grader:
        config = self._config
        if config.judge.max_repeated >= config.retriever.top_k:
            raise SmartSearchError(
                f"judge.max_repeated={config.judge.max_repeated} must be below retriever.top_k="
                f"{config.retriever.top_k}, or every search is novel. Use 0 at top 1 or 2."
            )
        outages = OutageMeter("the judge", config.max_outage_rate)
        judge = self.judge if config.judge.rounds else NoJudge()
        return Grader(NoveltyRule(config.judge.max_repeated), judge, self.answers, outages)

    @cached_property
    def examiner(self) -> Grader:
        """For scores and audits, which show what is unjudged, and judge it on their next run."""
        return dataclasses.replace(self.grader, lenient=True)

    @cached_property
    def judge(self) -> UsefulnessJudge:
        settings = self._config.judge
        if self.kind == "evidence":
            return EvidenceJudge()
        if self.kind == "custom":
            own: UsefulnessJudge = build_plugin("judge", settings.custom, "assess", "explain")
            return own
        if self.kind == "cross_encoder":
            threshold = 0.5 if settings.threshold is None else settings.threshold
            return CrossEncoderJudge(
                settings.cross_encoder, threshold, self._config.hardware.device
            )
        if self.kind == "student":
            spec = self._spec or StudentSpec.load(self._student)
            asker = self._askers.local(str(self._student))
        else:
            spec = StudentSpec(settings.instructions or INSTRUCTIONS)
            asker = self._askers.get("judge", self.kind)
        thresholds = (spec.threshold, spec.threshold_without_answer)
        return ModelJudge(
            asker,
            self._briefing(asker, spec.instructions),
            settings.reply_tokens,
            settings.show_answer,
            *(thresholds if settings.threshold is None else [settings.threshold] * 2),
        )

    def require_hops(self, logged: Sequence[Question]) -> None:
        """In logs, the evidence judge leaves the questions without hops unjudged."""
        if self.kind == "evidence" and not any(question.hops for question in logged):
            raise SmartSearchError(
                "The evidence judge needs gold hops, and none of these questions has any. Name "
                "their file in data.train or data.eval, or choose another judge, such as "
                "judge=cross_encoder."
            )

    async def prepare_for(self, logged: Sequence[Question]) -> None:
        """Finds what would stop the judging of logs, before any model is loaded."""
        self.require_hops(logged)
        _ = self.grader
        await self._askers.greet_endpoints()

    def rewriter(self, questions: Mapping[str, Question]) -> Rewriter:
        """`questions` are for the evidence rewriter, which reads their hops."""
        return self._model_rewriter or EvidenceRewriter(questions)

    @property
    def identity(self) -> object:
        """All that shapes a verdict. Limits, prices and keys do not."""
        config = self._config
        model: object
        if not config.judge.rounds:
            model = None
        elif isinstance(judge := self.judge, ModelJudge):
            thresholds = (judge.threshold, judge.threshold_without_answer)
            model = (_identify(judge), judge.show_answer, thresholds)
        elif self.kind == "custom":
            model = plugin_identity("judge", config.judge.custom)
        elif self.kind == "cross_encoder":
            model = (model_identity(config.judge.cross_encoder), config.judge.threshold)
        else:
            model = self.kind
        return model, config.judge.max_repeated, self.answers_identity

    @property
    def answers_identity(self) -> object:
        asker = self._answer_asker
        return self._config.correct_f1, asker and (asker.chat.identity, answer_judge.INSTRUCTIONS)

    @property
    def rewriter_identity(self) -> object:
        """None for the evidence rewriter."""
        return self._model_rewriter and _identify(self._model_rewriter)

    @cached_property
    def _student(self) -> Path:
        if (folder := find_student(self._config)) is None:
            raise SmartSearchError(
                f"{self._config.run_dir} has no student. Run judge.distill first, or give "
                "judge.path= or from_run=."
            )
        return folder

    def _briefing(self, asker: Asker, instructions: str) -> Briefing:
        return Briefing(instructions, self._config.judge.max_tokens, asker.chat.count_tokens)

    @cached_property
    def _model_rewriter(self) -> ModelRewriter | None:
        kind, settings = self._config.rewriter.kind, self._config.judge
        if kind == "evidence" or (kind == "judge" and self.kind == "evidence"):
            return None
        if kind != "judge":
            asker = self._askers.get("rewriter", kind)
            briefing = self._briefing(asker, settings.instructions or INSTRUCTIONS)
            return ModelRewriter(asker, briefing, settings.reply_tokens)
        if not isinstance(judge := self.judge, ModelJudge):
            raise SmartSearchError(
                f"judge={self.kind} cannot rewrite queries. Choose rewriter=evidence, teacher, "
                "local or endpoint."
            )
        return ModelRewriter(judge.asker, judge.briefing, judge.reply_tokens)

    @cached_property
    def _answer_asker(self) -> Asker | None:
        return None if self._config.correctness == "f1" else self.large_model("correctness=judge")

    def large_model(self, needed_by: str) -> Asker:
        """The large judge where there is one, else the teacher. A student knows one task alone."""
        kind = labelling_kind(self._config)
        if kind not in ("local", "endpoint") and self._config.teacher.kind == "scripted":
            raise SmartSearchError(
                f"{needed_by} needs a language model: a local or endpoint judge or teacher."
            )
        return self._askers.get("judge", kind)

    @cached_property
    def answers(self) -> AnswerJudge:
        return self._answers(falls_back=True)

    @cached_property
    def strict_answers(self) -> AnswerJudge:
        """Where a model's verdict is unreadable, it raises, and F1 does not decide."""
        return self._answers(falls_back=False)

    def _answers(self, falls_back: bool) -> AnswerJudge:
        by_f1 = F1Threshold(self._config.correct_f1)
        if (asker := self._answer_asker) is None:
            return by_f1
        outages = OutageMeter("the judge of answers", self._config.max_outage_rate)
        return answer_judge.ModelAnswerJudge(asker, by_f1 if falls_back else None, outages)


def _identify(part: ModelJudge | ModelRewriter) -> object:
    briefing = part.briefing
    return part.asker.chat.identity, briefing.instructions, briefing.max_tokens, part.reply_tokens
