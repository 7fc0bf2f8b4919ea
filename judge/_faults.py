"""All that can be wrong with a search, and the rule that says which fault a round has."""

from typing import Literal, get_args

from smartsearch.records import Verdict

BadStatus = Literal["repeated", "needless", "unanswered"]
BAD_STATUSES: tuple[BadStatus, ...] = get_args(BadStatus)
Status = Literal["good", BadStatus, "unsure", "unjudged", "failed"]
# What was to blame for an unanswered query, as found by trying it again.
Fault = Literal["query", "retriever", "corpus"]
# The shares on which `audit.at_most` can set a limit.
LimitedShare = Literal[
    "bad", BadStatus, "ambiguous", "unsure", "unjudged", "failed", "wrong", "malformed"
]

# A judge's explanation begins with one of these.
NEEDLESS = "Needless:"
UNANSWERED = "Unanswered:"
# This stands in for the explanation of a verdict that is only a best guess.
UNSURE = "Unsure: the judge cannot tell whether this search was useful."

# Each cause of waste, with what happened and how to change the agent. A search can have several.
CAUSES = {
    "repeated": (
        "returned passages that the agent already had",
        "Show it its earlier queries, or filter out passages that it has seen.",
    ),
    "needless": (
        "asked for what it already knew",
        "Tell it to answer as soon as the evidence is there.",
    ),
    "unanswered": (
        "got no answer",
        "Tell it to ask for one fact at a time, with its subject's full name, and to change its "
        "words after a miss.",
    ),
    "failed": (
        "got an error from the tool",
        "Show it a valid call in the tool's description, and retry a call when the service fails.",
    ),
    "query": ("got no answer, and a better query finds one", "Teach it to write better queries."),
    "retriever": (
        "got no answer, though the retriever that you named has one for the same query",
        "Give the agent that retriever.",
    ),
    "corpus": (
        "got no answer, and no other wording found one",
        "Check whether the corpus has the topic. Tell it to ask for one fact at a time, and to say "
        "so when it finds nothing.",
    ),
    "ambiguous": ("mixed up namesakes", "Tell it to add what sets its subject apart."),
    "reading": (
        "were good, and the answer was still wrong",
        "Tell it to quote the sentence that its answer rests on, or else to search on.",
    ),
    "heavy": (
        "lie in the few trajectories that waste most",
        "Limit the searches for one question.",
    ),
    "heavy_question": (
        "belong to the few questions that waste most",
        "Show it a worked example of such a question, and limit its searches for one.",
    ),
}


def was_needless(verdict: Verdict, explanation: str) -> bool:
    """Return whether a bad round asked for something that the agent did not need."""
    if verdict.needed is not None:
        return not verdict.needed
    # A language model says so only in its explanation, and may write "**needless**" instead.
    opening = explanation.lstrip("*\"' ").lower()
    return NEEDLESS in explanation or opening.startswith("needless")


def status_of(verdict: Verdict, explanation: str) -> Status:
    """Sum up a verdict in one word, as training takes it: a best guess counts."""
    if not verdict.novel:
        return "repeated"
    if verdict.useful is None:
        return "unjudged"
    if verdict.useful:
        return "good"
    return "needless" if was_needless(verdict, explanation) else "unanswered"


def audit_status_of(verdict: Verdict, explanation: str) -> Status:
    """Sum up a verdict in one word, as an audit reports it: a best guess is only "unsure"."""
    if verdict.novel and verdict.unsure:
        return "unsure"
    return status_of(verdict, explanation)
