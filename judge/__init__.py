"""Credit for queries: judges, the grader, the reward, advantages and the audit."""

from judge._advantages import Advantage, GroupAdvantage, InformationGain, VerdictAdvantage
from judge._audit import AuditReport, Finding, audit
from judge._grader import Grader, NoveltyRule
from judge._model import ModelJudge
from judge._reader import ReaderJudge
from judge._reward import RewardRule
from judge._score import Score, score, score_async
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
    "UsefulnessJudge",
    "VerdictAdvantage",
    "audit",
    "score",
    "score_async",
]
