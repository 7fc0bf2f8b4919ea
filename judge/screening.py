"""Which of a teacher's trajectories are worth imitating."""

from smartsearch.records.verdict import Graded


def screening_fault(graded: Graded, check_queries: bool = True) -> str | None:
    """The first reason to drop the trajectory, or None to keep it."""
    if not graded.correct:
        return "with a wrong answer"
    if not graded.trajectory.valid_format:
        return "with an invalid format"
    if not check_queries:
        return None
    if not all(verdict.novel for verdict in graded.verdicts):
        return "with a query that was not novel"
    if not graded.fully_judged:
        return "with an unjudged query"
    return "with a query that was not useful" if graded.bad_rounds else None
