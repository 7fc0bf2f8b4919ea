"""Tells a tool's error from its results. Frameworks word an error as a sentence, or as data."""

import re

from smartsearch.logs._values import Fields

_MAX_SENTENCE_WORDS = 80
# A passage may be about errors too, so only a reply that begins as an error counts as one.
_LABELLED = re.compile(
    r"\W*(?:(?:tool|search|http|request|mcp) )?(?:error|exception|failed)\b"
    r"(?: \w+ing\b[^:\n]{0,60})?\W?(?::|\s-?\d{3,5}\b)"
    r"|[\w.]+(?:Error|Exception)[:(]|Traceback \(|<(?:tool_use_)?error>",
    re.IGNORECASE,
)
_FAULT = r"(?:\w+ )?(?:error|exception|problem)"
_CALL = r"(?:tool|search|request|call|query|service|api|retriev\w+|connection|backend|execution)"
# What follows in an error, and not in a passage such as "The search failed to find survivors".
_END = r"(?=\s*(?:$|[.:!,(-]|(?:with|because|due|after|while|when|during|for)\b))"
_SENTENCES = (
    rf"(?:i|we) (?:\w+ )?(?:encountered|got|ran into|hit|received) an? {_FAULT}",
    rf"(?:an? )?{_FAULT} (?:has )?(?:occurred|was raised){_END}",
    rf"there (?:was|has been) an? {_FAULT}(?:{_END}| \w+ing\b)",
    rf"(?:error|exception) (?:while|when|during|in) (?:\S+ ){{0,3}}{_CALL}\b[^\n]{{0,60}}:",
    rf"(?:the |your )?(?:\w+[ _])?{_CALL}(?: \S+){{0,2}} (?:has )?(?:failed|timed out|errored"
    rf"|(?:raised|returned) an? {_FAULT}|is (?:\w+ )?(?:unavailable|not available)){_END}",
    r"(?:failed to|unable to|could not|couldn't) (?:search|fetch|connect|retrieve|execute|run|call"
    r"|reach|perform|complete)\b",
    r"(?:\d{3}:? )?(?:rate.?limit(?:ed| exceeded| reached)?|quota exceeded|too many requests"
    r"|service unavailable|internal server error|bad gateway|(?:gateway )?time.?out|timed out"
    r"|unauthorized|forbidden|invalid api key|something went wrong|connection refused)"
    r"(?=\s*$|[.!]| (?:for|after|while)\b)",
)
_IN_PROSE = re.compile(rf"\W*(?:(?:sorry|oops)\W+)?(?:{'|'.join(_SENTENCES)})", re.IGNORECASE)
# Pydantic AI and LangGraph end any error with one of these.
_ASKS_TO_RETRY = ("Fix the errors and try again.", "Please fix your mistakes.")
_BAD_OUTCOMES = ("error", "failed", "failure", "retried", "denied", "output-error")


def is_error(reply: object) -> bool:
    """Return whether a decoded reply is an error, and holds no results."""
    if isinstance(reply, str):
        return _is_error_text(reply.strip())
    if not isinstance(reply, dict):
        return False
    has_results = any(isinstance(item, list) and item for item in reply.values())
    fields = Fields(reply)
    return is_marked_failed(fields) or (_names_an_error(fields) and not has_results)


def is_marked_failed(fields: Fields) -> bool:
    """Return whether a message, or the envelope of a reply, says that its call failed."""
    kind = str(fields.get("type", "part_kind")).replace("-", "_")
    is_error_kind = kind.startswith("error") or kind.endswith(("_error", "retry_prompt"))
    outcome = str(fields.get("outcome", "state", "status")).lower()
    return bool(fields.get("is_error")) or is_error_kind or outcome in _BAD_OUTCOMES


def _names_an_error(fields: Fields) -> bool:
    code = fields.get("status_code", "status", "code")
    is_http_error = isinstance(code, int) and 400 <= code < 600
    has_failed = fields.get("success", "ok") is False
    return is_http_error or has_failed or bool(fields.get("error", "error_code", "error_message"))


def _is_error_text(text: str) -> bool:
    if _LABELLED.match(text) or text.endswith(_ASKS_TO_RETRY):
        return True
    return bool(_IN_PROSE.match(text)) and len(text.split()) <= _MAX_SENTENCE_WORDS
