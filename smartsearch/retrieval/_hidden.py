"""Removes what a document holds and its reader never sees: comments, hidden HTML and data."""

import re

import lxml.html

from smartsearch.base._text import UNSPACED
from smartsearch.retrieval._html_tree import Element, outermost, replace_by_text, text_of
from smartsearch.retrieval._styles import Style

# One word, so that the words around it are cut as they would be.
_PLACEHOLDER = "[data]"
_BASE64 = r"[A-Za-z0-9+/=%_-]"
_DATA_URI = re.compile(
    rf"""\bdata:(?:
        [\w.+/;=-]{{0,200}};base64,\s?
        (?:{_BASE64}{{40,}}[ \t]*\n[ \t]*(?={_BASE64}+(?:[)"'>]|[ \t]*$)))*  # Wrapped lines.
        {_BASE64}+
      | image/[\w.+;=-]{{1,200}},(?:<svg.*?</svg>|[^\s)"'`]+)
      | [a-z]+/[\w.+;=-]{{1,200}},[^\s)"'`]{{100,}}  # A shorter one is an example, to be read.
    )""",
    re.IGNORECASE | re.MULTILINE | re.VERBOSE,
)
_GIANT = 2000
# Thai may go on for a paragraph without a space, so other scripts get more room than ASCII.
_GIANT_WORD = re.compile(
    rf"(?<![!-~])[!-~]{{{_GIANT},}}|(?<![^\s{UNSPACED}])[^\s{UNSPACED}]{{20000,}}"
)

_NEVER_SHOWN = ("script", "style", "template", "noscript")
_HIDING = r"display\s*:\s*none|(?:content-)?visibility\s*:\s*(?:hidden|collapse)"
_HIDING_INLINE = Style(_HIDING)
_VANISHING = Style(r"(?:opacity|font-size)\s*:\s*[0.]+(?![\d.])")

_CODE_SPAN = r"(?<!`)(?P<ticks>`+)(?!`)(?:[^\n]|\n(?![ \t]*\n))+?(?<!`)(?P=ticks)(?!`)"
_MARKDOWN_COMMENT = "|".join(
    [
        r"<!--.*?-->",
        r"^[ ]{0,3}<!--(?!.*?-->).*",  # One that is never closed hides the rest.
        r"\{/\*.*?\*/\}",  # MDX
        r"\{%-?\s*comment\s*-?%\}.*?\{%-?\s*endcomment\s*-?%\}",  # Jekyll
        r"(?<!\S)%%(?:\s.*?|[^\n]*?)%%(?!\w)",  # Obsidian
        r"^[ \t>]*\[[^\]\n]*\]:[ ]*(?:#|<>)[ ]+[(\"'][^\n]*",  # A link to nowhere, with a title.
    ]
)
_TAG = r"<(?P<tag>[a-zA-Z][\w-]*)(?:\s(?:[^<>\"']|\"[^\"]*\"|'[^']*')*)?>"
_MARKDOWN_PART = re.compile(
    rf"\\[<`]|{_CODE_SPAN}|(?P<comment>{_MARKDOWN_COMMENT})|{_TAG}", re.DOTALL | re.MULTILINE
)
_PARAGRAPH_END = re.compile(r"\n[ \t]*\n|\Z")


def without_data(text: str) -> str:
    """Replace each data: URI, and each word of thousands of letters, with a placeholder."""
    if len(text) < _GIANT and ":" not in text:  # This is much quicker than the searches.
        return text
    return _GIANT_WORD.sub(_PLACEHOLDER, _DATA_URI.sub(_PLACEHOLDER, text))


def drop_data(root: Element) -> bool:
    """Replace the data in a tree's text with placeholders, and return whether there was any."""
    held_data = False
    for element in root.iter():
        for place in ("text", "tail"):
            text = getattr(element, place) or ""
            shown = without_data(text)
            if shown != text:
                setattr(element, place, shown)
                held_data = True
    return held_data


def drop_hidden(root: Element, sheet: str) -> bool:
    """Remove the elements that a browser would not show, and return whether any held text."""
    hiding = Style(_HIDING, sheet)
    hidden = list(outermost(root, lambda element: _is_hidden(element, hiding)))
    held_text = any(text_of(element).strip() for element in hidden)
    for element in hidden:
        replace_by_text(element)
    return held_text


def _is_hidden(element: Element, hiding: Style) -> bool:
    if not element.keys():
        return element.tag in _NEVER_SHOWN
    return bool(
        element.tag in _NEVER_SHOWN
        or element.get("hidden", "until-found") != "until-found"
        or element.get("aria-hidden", "").lower() == "true"
        or hiding.is_on(element)
        or (_VANISHING.is_on(element) and len(element) == 0)  # A child may set its own size.
    )


def shown_markdown(text: str) -> str:
    """Remove Markdown's comments and hidden HTML. Code keeps both, since it shows them."""
    if not any(mark in text for mark in ("<", "{", "%%", "]:")):
        return text
    prose = _blank_code(text)
    shown = []
    kept_from = position = 0
    while part := _MARKDOWN_PART.search(prose, position):
        position = part.end()
        end = position if part["comment"] else _end_if_hidden(part)
        if end:
            shown.append(text[kept_from : part.start()])
            kept_from = position = end
    return "".join([*shown, text[kept_from:]])


def _blank_code(text: str) -> str:
    """Replace each character of a code block with a line break, so that nothing else moves."""
    from markdown_it import MarkdownIt

    lines = text.split("\n")
    for token in MarkdownIt("js-default", {"html": True}).disable("inline").parse(text):
        if token.type in ("fence", "code_block") and token.map:
            start, end = token.map
            for number in range(start, end):
                lines[number] = "\n" * len(lines[number])
    return "\n".join(lines)


def _end_if_hidden(part: re.Match[str]) -> int | None:
    """Return the end of the element that this tag opens, or None if the element is shown."""
    name = (part["tag"] or "").lower()
    if not name or name in lxml.html.defs.empty_tags or part[0].endswith("/>"):
        return None
    # The attributes are read on a <span>, because the parser drops some tags outside their place.
    attributes = part[0][len(name) + 1 :]
    page = lxml.html.document_fromstring(f"<body><span{attributes}")
    is_hidden = any(_is_hidden(span, _HIDING_INLINE) for span in page.iter("span"))
    if not is_hidden and name not in _NEVER_SHOWN:
        return None
    depth = 1
    for tag in re.compile(rf"<(/?){name}(?:\s[^<>]*)?>", re.I).finditer(part.string, part.end()):
        depth += -1 if tag[1] else 1
        if depth == 0:
            return tag.end()
    # Prose that only mentions <script> has no closing tag.
    paragraph_end = _PARAGRAPH_END.search(part.string, part.end())
    return paragraph_end.start() if paragraph_end and is_hidden else None
