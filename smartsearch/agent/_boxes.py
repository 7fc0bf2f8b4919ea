"""Reads an answer out of a LaTeX box, as plain text."""

import re

from pylatexenc import latex2text

from smartsearch.base._text import one_line

_BOX = re.compile(r"\\(?:boxed|fbox)\s*\{")
_STYLE = re.compile(
    r"\\(?:(?:text|math)(?:rm|bf|it|sf|tt|sc|up|sl|normal)|text|[mh]box|emph|bm|boldsymbol"
    r"|underline|operatorname)\s*\{|\{\\(?:rm|bf|it|em|tt)\b\s*"
)
_BRACE = re.compile(r"\\.|[{}]")
# These replacements are made in order. A LaTeX parser would not do: it takes the plain "50%" for a
# comment, and "AT&T" for two cells of a table.
_SPELLINGS = (
    (r"^\$([^$]+)\$$|\\[()\[\]!]|\\(?:left|right|displaystyle)\b", r"\1"),
    (r"\\[dt]?frac\{([\w.]+)\}\{([\w.]+)\}", r"\1/\2"),
    (r"\^(?:\\circ|\{\\circ\})", "\N{DEGREE SIGN}"),
    (r"\^\{(st|nd|rd|th)\}", r"\1"),
    (r"\{([,.:-])\}", r"\1"),
    (r"(?<=\d)\\,(?=\d{3})", ""),
    (r"\\[ ,;:]|\\q?quad\b|(?<=[^\s\d\\])~|(?<=\d)~(?!\d)", " "),
)
_ACCENT = re.compile(r"""\\(?:[`'^"~=.][a-zA-Z]|[`'^"~=.cvuHrk]\{[a-zA-Z]\})""")
_SYMBOL = re.compile(r"\\([a-zA-Z]+|[%&#$_{}])(?:\{\})?")
_LATEX = latex2text.LatexNodes2Text()


def has_box(text: str) -> bool:
    return bool(_closed_groups(_BOX, text))


def unbox(text: str) -> str:
    """Return what the last complete box holds, as plain text, or the text if it has no box."""
    boxes = _closed_groups(_BOX, text)
    if not boxes:
        return text.strip()
    opening, end = boxes[-1]
    text = _without_styles(text[opening.end() : end]).strip()
    for pattern, plain in _SPELLINGS:
        text = re.sub(pattern, plain, text)
    text = _ACCENT.sub(lambda accent: _LATEX.latex_to_text(accent[0]), text)
    return one_line(_SYMBOL.sub(_character, text))


def _without_styles(text: str) -> str:
    """Remove the commands that set a font, with their braces, and keep what they enclose."""
    removed: set[int] = set()
    for style, end in _closed_groups(_STYLE, text):
        removed.update(range(style.start(), style.end()), [end])
    return "".join(character for n, character in enumerate(text) if n not in removed)


def _closed_groups(opening: re.Pattern[str], text: str) -> list[tuple[re.Match[str], int]]:
    """Return each match of `opening` whose brace is closed, and the position of the close."""
    unclosed: list[int] = []
    ends: dict[int, int] = {}
    for brace in _BRACE.finditer(text):
        if brace[0] == "{":
            unclosed.append(brace.start())
        elif brace[0] == "}" and unclosed:
            ends[unclosed.pop()] = brace.start()
    braces = ((found, text.index("{", found.start())) for found in opening.finditer(text))
    return [(found, ends[brace]) for found, brace in braces if brace in ends]


def _character(symbol: re.Match[str]) -> str:
    """Return the character that a command names. Other text, such as a Windows path, is kept."""
    if not symbol[1].isalpha():
        return symbol[1]
    plain = getattr(_LATEX.latex_context.get_macro_spec(symbol[1]), "simplify_repl", None)
    return plain if isinstance(plain, str) and len(plain) == 1 else symbol[0]
