"""Credit for queries: judges, the grader, the reward, advantages and the audit."""

from judge._advantages import Advantage, GroupAdvantage, InformationGain, VerdictAdvantage
from judge._audit import AuditReport, Finding, audit
from judge._grader import Grader, NoveltyRule
from judge._model import ModelJudge
from judge._reader import ReaderJudge
from judge._reward import RewardRule
from judge._score import Score, score, score_async
from judge._screening import Screened, ScreeningSettings, screen
from judge._usefulness import Assessment, CrossEncoderJudge, EvidenceJudge, UsefulnessJudge

__all__ = [
    "Advantage",
    "Assessment",
    "AuditReport",
    "CrossEncoderJudge",
    "EvidenceJudge",
    "Finding",
    "Grader",
    "GroupAdvantage",
    "InformationGain",
    "ModelJudge",
    "NoveltyRule",
    "ReaderJudge",
    "RewardRule",
    "Score",
    "Screened",
    "ScreeningSettings",
    "UsefulnessJudge",
    "VerdictAdvantage",
    "audit",
    "score",
    "score_async",
    "screen",
]

# Helpers that the commands share. Unlike the names in `__all__`, they may change in any release.
from judge._audit.diagnosis import Diagnoser, misses_in
from judge._audit.display import show_audit, show_example
from judge._audit.limits import require_within
from judge._audit.report import make_report
from judge._audit.run import grade_in_run, require_questions, save_unread
from judge._audit.slices import require_fields
from judge._calibration import Calibrated, Calibration, fit_calibration
from judge._checking.trial import JudgeCheck
from judge._comparing import (
    FORMAT,
    Comparison,
    compare_all,
    require_kappa,
    show_agreements,
    show_disagreements,
)
from judge._decisions import Decisions, is_screened, stored_demonstrations
from judge._distillation.cases import label_rounds, split_questions
from judge._distillation.parts import Adviser, Distillation, DistillSettings
from judge._distillation.scoring import fit_thresholds, score_rewrites, score_verdicts
from judge._distillation.training import Student, train_student
from judge._faults import LimitedShare
from judge._fine_filter import FineFilter, FineFilterSettings
from judge._harvest import tally
from judge._model import INSTRUCTIONS, NO, YES, GuidedJudge, JudgePrompt
from judge._raters import Judged, rate_by_novelty, rate_with_judge, rated_traces, read_people
from judge._second_opinion import SecondOpinion
from judge._sheets import export_sheet
from judge._student import ENCODER, EncoderStudent, StudentSpec
from judge._usefulness import GoldJudge, NoJudge
