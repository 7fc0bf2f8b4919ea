"""Splits a list of results that a search tool has written as one text."""

import re

_BULLET = r"^[ \t#*-]*(?:(?:\d{1,3}[.)]|\[\d{1,3}\])[ \t*]*+)?"
_FLAGS = re.IGNORECASE | re.MULTILINE
_COLON = r"\**:[ \t*]*"
_URL_LABEL = rf"(?:url|link|source){_COLON}"
_TITLE = re.compile(rf"{_BULLET}title{_COLON}(.*)", _FLAGS)
_TEXT_LABEL = re.compile(rf"{_BULLET}(?:content|text|snippet|description|summary){_COLON}", _FLAGS)
# A page's own address has a line to itself, or is the link that begins a line.
_OWN_ADDRESS = re.compile(
    rf"{_BULLET}(?:{_URL_LABEL})?(?P<bare>https?://\S+)[ \t]*$"
    rf"|{_BULLET}\[(?P<title>[^\]\n]+)\]\((?P<link>https?://\S+)\)[ \t*:-]*",
    _FLAGS,
)
# The places at which a result may begin, the surest first.
_STARTS = [
    re.compile(start, _FLAGS)
    for start in (
        rf"(?={_BULLET}title{_COLON})",
        r"^[ \t#*]*(?:\d{1,3}[.)]|\[\d{1,3}\]) ",
        r"^#+ ",
        rf"(?={_BULLET}{_URL_LABEL})",
    )
]
_HEADER = re.compile(r"^.{0,60}\b(?:results?|found)\b", re.IGNORECASE)


def split_results(text: str) -> list[dict[str, str]]:
    """Return a row for each result, or one row with the whole text where they cannot be told apart.

    A split counts only if each part has one address, so no page's text gets another's address.
    """
    for start in _STARTS:
        header, *parts = start.split(text.replace("\r\n", "\n"))
        rows = [row for row in map(_read_result, parts) if row]
        fewest = 1 if start is _STARTS[0] else 2  # A lone heading may stand over anything.
        if fewest <= len(rows) == len(parts) and _is_header(header.strip()):
            return rows
    return [{"text": text}]


def _is_header(text: str) -> bool:
    last_line = text.rpartition("\n")[2]
    return not text or ("://" not in text and bool(_HEADER.search(last_line)))


def _read_result(part: str) -> dict[str, str] | None:
    """Return one result's address, title and text, or None unless it has exactly one address."""
    addresses = list(_OWN_ADDRESS.finditer(part))
    if len(addresses) != 1:
        return None
    address = addresses[0]
    before = part[: address.start()].strip()
    after = part[address.end() :].strip()
    title = address["title"] or ""
    text = f"{before}\n{after}"
    if match := _TITLE.search(text):
        title = match[1]
        text = _TITLE.sub("", text, count=1)
    elif before and not title:
        title, _, text = text.partition("\n")
    text = _TEXT_LABEL.sub("", text, count=1).strip().removesuffix("\n---").strip()
    url = address["bare"] or address["link"]
    return {"url": url, "title": title.strip(" *"), "text": text} if text else None
