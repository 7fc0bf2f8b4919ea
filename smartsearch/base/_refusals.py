"""What an agent answers when the documents do not, and the test for such an answer."""

import re

from smartsearch.base._text import normalize_words, sentences

NOT_FOUND = "I could not find it."

_LONGEST_REFUSAL = 600  # Characters. A longer reply has something else to say.
_SPELLED_OUT = (
    (r"\bcan ?(?:not|['\u2019]t)\b", "can not"),
    (r"n['\u2019]t\b", " not"),
    (r"\bI['\u2019]m\b", "I am"),
    (r"\bthere['\u2019]s\b", "there is"),
)
# A guess often follows a refusal, as in "I could not find it, but it is probably 30".
_CLAUSE_BREAK = re.compile(
    r"[;:]\s|\s[-\u2013]\s|\u2014|\b(?:but|however|though|although)\b"
    r"|,\s*(?=so\b|and (?:it|the)\b|it\b|maybe\b|perhaps\b|probably\b)",
    re.IGNORECASE,
)

# These patterns read a clause's lower-case words, with no punctuation between them.
_SOURCES = (
    r"(?:(?:the|these|those|this|your|our|my) )?(?:(?:provided|given|available|retrieved) )?"
    r"(?:documents?|documentation|docs|passages?|sources|context|search results|information)"
    r"(?: provided| given| available)?"
)
_FACTS = r"(?:\w+ ){0,3}(?:information|details|mention|answer)"
_IT = r"(?:it|this|that|(?:the|an|this|that) (?:answer|information|question))"
_UNABLE = r"(?:(?:could|can|did|do|have) not|(?:am|are|was|were) (?:unable|not able) to|failed to)"
_STATED = r"(?:mentioned|stated|specified|covered|answered|found|given|provided|available)"
_OPENING = (
    r"(?:(?:sorry|unfortunately|so|therefore|i am (?:sorry|afraid)"
    rf"|(?:based on|according to|from) {_SOURCES}) )*"
)
_WORDINGS = (
    rf"(?:i|we) {_UNABLE} (?:find|found|locate|determine|answer|know|tell)\b.*",
    rf"(?:i|we) (?:do not have|have no|found no) {_FACTS}\b.*",
    r"(?:i|we) found nothing\b.*",
    rf"(?:{_UNABLE}|unable to) (?:find|determine) (?:{_IT}|{_FACTS})(?: (?:in|from) {_SOURCES})?",
    rf"{_SOURCES} (?:do|does|did) not (?:\w+ly )?(?:say|mention|state|specify|cover|answer)\b.*",
    rf"{_SOURCES} (?:do|does|did) not (?:contain|provide|include|give|have) {_FACTS}\b.*",
    rf"(?:there is )?(?:no|not enough|insufficient) {_FACTS}\b.* (?:in|from) {_SOURCES}",
    rf"(?:no|not enough|insufficient) {_FACTS} (?:(?:was|is|were) )?(?:found|available|to answer)",
    rf"(?:{_IT} )?(?:(?:is|was) )?not (?:{_STATED} )?(?:in|by) {_SOURCES}",
    # A small model often names what was asked for, as in "The price is not given in the passages".
    rf".* (?:is|are|was|were) not (?:\w+ly )?{_STATED} (?:in|by) (?=the ){_SOURCES}",
    rf"(?:{_IT} )?(?:can|could) not be (?:found|answered|determined) (?:in|from) {_SOURCES}",
    r"(?:the|an) answer (?:(?:can|could) not be|was not) (?:found|determined)",
    r"unanswerable|not answerable",
)
_REFUSAL = re.compile(f"{_OPENING}(?:{'|'.join(_WORDINGS)})")
_COURTESY = re.compile(
    r"(?:i am )?(?:sorry|afraid)(?: about that)?|unfortunately|i apologi[sz]e"
    rf"|i (?:have )?(?:searched|looked)(?: (?:in |through )?{_SOURCES})?"
    r"|(?:please|could you|can you|you (?:may|might|could)(?: want to)?) "
    r"(?:try|ask|check|contact|consult|rephrase|clarify|provide|refer)\b.*"
    r"|(?:please )?let me know\b.*"
)


def is_refusal(answer: str) -> bool:
    """Return whether the answer says that nothing was found, and claims nothing besides.

    It knows `NOT_FOUND` and close wordings in English. A bare "Not Found" or "unknown" may be a
    fact, such as the meaning of a status code, and so is no refusal.
    """
    if len(answer) > _LONGEST_REFUSAL or _is_title(answer):
        return False
    claims = [clause for clause in _clauses(answer) if not _COURTESY.fullmatch(clause)]
    return bool(claims) and all(map(_REFUSAL.fullmatch, claims))


def _is_title(answer: str) -> bool:
    """Return whether it is capitalised as the name of a work is, like the song "I Don't Know"."""
    later_words = [word for word in answer.split()[1:] if len(word) > 3]
    is_capitalised = all(word[0].isupper() and not word.isupper() for word in later_words)
    is_ours = normalize_words(answer) == normalize_words(NOT_FOUND)
    return bool(later_words) and is_capitalised and not is_ours


def _clauses(answer: str) -> list[str]:
    """Return the words of each clause, with contractions spelled out."""
    for contraction, spelling in _SPELLED_OUT:
        answer = re.sub(contraction, spelling, answer, flags=re.IGNORECASE)
    clauses = [part for sentence in sentences(answer) for part in _CLAUSE_BREAK.split(sentence)]
    return list(filter(None, map(normalize_words, clauses)))
