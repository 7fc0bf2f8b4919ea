"""The rule by which answers were scored. Scores of two rules never share a column."""

from msgspec import Struct

USUAL_F1 = 0.8


class Rule(Struct, frozen=True, omit_defaults=True):
    """A rule, with the `figure` of `Scores` that tables lead with and that column's `title`.

    Its `name` reads well after "scored by". `key` tells apart two judges of one name.
    """

    name: str
    figure: str
    title: str
    key: str = ""


# Short answers are compared by EM, as in papers.
EXACT_MATCH = Rule("exact match", "em", "EM")
# A searcher is known by what it hands over, as any other agent is by its answers.
HANDED_RECALL = Rule("handed recall", "handed_recall", "handed recall")


def f1_rule(least: float) -> Rule:
    """Return the rule for matching words. A threshold of the user's own takes the place of EM."""
    if least == USUAL_F1:
        return EXACT_MATCH
    return Rule(f"an F1 of {least:g} or more", "accuracy", f"correct at F1 {least:g}")


def judge_rule(model: str, key: str) -> Rule:
    """Return the rule under which this model judges the answers."""
    return Rule(f"the judge {model}", "accuracy", "judged correct", key)
