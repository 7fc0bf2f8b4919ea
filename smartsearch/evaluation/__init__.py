"""Scores an agent, another tool's answers or a retriever on a set of questions."""

from smartsearch.evaluation._answer_judge import F1Threshold, ModelAnswerJudge
from smartsearch.evaluation._evaluate import evaluate
from smartsearch.evaluation._summary import Scores

__all__ = ["F1Threshold", "ModelAnswerJudge", "Scores", "evaluate"]

# Helpers that the commands share. Unlike the names in `__all__`, they may change in any release.
from smartsearch.evaluation._answer_judge import AnswerJudge, rule_of
from smartsearch.evaluation._benchmark import Benchmark
from smartsearch.evaluation._card import card_tables
from smartsearch.evaluation._examiner import Examiner
from smartsearch.evaluation._gold import score_retriever, with_gold_passages
from smartsearch.evaluation._intervals import Difference
from smartsearch.evaluation._ladder import rungs
from smartsearch.evaluation._outcomes import AgentUnderTest, Exam, format_warning
from smartsearch.evaluation._overview import agreements, funnels, score_tables
from smartsearch.evaluation._plain import best_plain_search
from smartsearch.evaluation._scoreboard import Scoreboard
from smartsearch.evaluation._seeds import mean_curve, mean_gain, mean_score
from smartsearch.evaluation._summary import verdict_on
from smartsearch.evaluation._tables import (
    show_benchmark,
    show_comparisons,
    show_rungs,
    signed,
    sweep_columns,
)
