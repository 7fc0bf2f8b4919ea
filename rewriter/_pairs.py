"""Ranks two trajectories of one question, for DPO."""

from smartsearch.records import Graded, Pair


def rank(first: Graded, second: Graded, by_queries: bool = True) -> Pair | None:
    """The answer decides. Between like answers the queries do, if all of them were judged."""
    if first.correct != second.correct:
        rule, lead = "correct beats wrong", first.correct - second.correct
    elif not (by_queries and first.fully_judged and second.fully_judged):
        return None
    elif first.correct:
        rule, lead = "fewer bad rounds", second.bad_rounds - first.bad_rounds
    else:
        rule, lead = "more good rounds", first.good_rounds - second.good_rounds
    if not lead:
        return None
    return Pair(first, second, rule) if lead > 0 else Pair(second, first, rule)
