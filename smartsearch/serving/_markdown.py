"""Writes text into a chat message, which a chat program shows as Markdown, so that it stays text.

Marks become character references. A backslash would not do, as chat programs read `\\[` as LaTeX.
"""

import re
from typing import Any

from markdown_it import MarkdownIt
from markdown_it.token import Token

from smartsearch.base._text import one_line

_REFERENCE = r"&(?=#?\w+;)"
_MARK = re.compile(
    rf"[\\`*\[\]<>~|$@{{}}]|{_REFERENCE}"
    r"|(?<![^\W_])_|_(?![^\W_])"  # Inside a word, an underscore is no emphasis.
    r"|:(?=//)|(?<=[wW]{3})\."  # A bare address would become a link.
    r"|^[#+=-]|^[0-9](?=[0-9]*[.)](?: |$))"  # These would begin a heading or a list.
)
# Control characters, and those that turn the direction of writing.
_INVISIBLE = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_ACTIVE = ("html_block", "html_inline", "image")
_DEEPEST = 16  # The parser passes over what is nested much deeper.


class _Parser(MarkdownIt):
    """Reads a link of any scheme as a link, as the most trusting chat program would."""

    def validateLink(self, url: str) -> bool:
        return True


_PARSER = _Parser().enable("table")


def as_text(text: str) -> str:
    """Return one line of Markdown that shows this text."""
    return _MARK.sub(_as_reference, one_line(_INVISIBLE.sub(" ", text)))


def as_link(text: str, url: str) -> str:
    """Return a Markdown link. The `url` must be percent-encoded."""
    return f"[{as_text(text)}]({re.sub(_REFERENCE, '&amp;', url)})"


def harmless(markdown: str) -> str:
    """Return a model's Markdown as it is, or in a code block if it would do more than show text.

    The model may have copied it from a document that anyone could write.
    """
    if _only_shows_text(markdown):
        return markdown
    longest = max(map(len, re.findall("`+", markdown)), default=0)
    fence = "`" * max(3, longest + 1)
    return f"{fence}\n{markdown}\n{fence}"


def _only_shows_text(markdown: str) -> bool:
    """Whether it has nothing active, and leaves the text that follows it as it is."""
    definitions: dict[str, Any] = {}
    blocks = _PARSER.parse(f"{markdown}\n\nWhat follows.", definitions)
    if definitions.get("references") or blocks[-1].type != "paragraph_close":
        return False
    inlines = [child for block in blocks for child in block.children or ()]
    return not any(map(_is_active, [*blocks, *inlines]))


def _is_active(token: Token) -> bool:
    """Whether it is HTML, an image or a link that is not to the web, or may hide one."""
    if token.type == "link_open":
        return not str(token.attrs["href"]).startswith(("http://", "https://"))
    if token.type == "text":  # Another parser may read a link where this one gave up.
        return "](" in token.content
    return token.type in _ACTIVE or token.level > _DEEPEST


def _as_reference(mark: re.Match[str]) -> str:
    return f"&#{ord(mark[0])};"
