"""Renders Markdown as HTML. It keeps some text that a strict renderer would lose or change."""

import re
from collections.abc import Sequence
from html import escape

from markdown_it import MarkdownIt, rules_block
from markdown_it.common.html_blocks import block_names
from markdown_it.rules_block import StateBlock
from markdown_it.rules_block.table import escapedSplit
from markdown_it.rules_core import StateCore
from markdown_it.rules_inline import StateInline
from markdown_it.token import Token

from smartsearch.retrieval._hidden import shown_markdown, without_data

_TAG = re.compile(r"""<(?P<name>[a-zA-Z][\w:.-]*)(?P<rest>(?:[^<>"']|"[^"]*"|'[^']*')*)>""")
_CLOSING_TAG = re.compile(r"</([a-zA-Z][\w:.-]*)\s*>")
_FIRST_TAG = re.compile(r"</?([\w-]*)")
_NEEDS_NO_CLOSING = ("br", "hr", "wbr", "p", "li", "dt", "dd", "tr", "td", "th")
# With attributes, these are surely tags, even if they are never closed.
_OFTEN_UNCLOSED = ("a", "img", "input", "source", "col", "div", "span", "font", "meta", "link")
# A price such as "$5 or $6", or a variable such as "$A/$B", is no formula.
_TEX = re.compile(r"\$\$[^$`]+\$\$|\$(?![\s{]|\\[{(])[^$`\n]+(?<![\s\\])\$(?![\w\\{])")
# Bold text with a space inside its marks, but not `x ** 2`, `**kwargs` or `**/*.py`.
_LOOSE_BOLD = re.compile(r"(?<!\b\w )\*\*( ?[A-Z\0][^*]{0,300}| [a-z][^*]{1,300}(?<! ))\*\*")
# A link that holds another link, or whose target holds a space.
_LOOSE_LINK = re.compile(r"\[([^\[\]]*)\]\((?:https?://|#|\.{0,2}/|[\w -]+\.(?:md|html))[^()\0]*\)")
_PYTHON_NAME = re.compile(r"[a-z][a-z_]*")


def markdown_as_html(text: str) -> tuple[str, bool]:
    """Return the HTML of a Markdown text, and whether it had comments, hidden text or data."""
    text = text.replace("\xa0", " ")  # Pasted text often has no-break spaces.
    shown = shown_markdown(without_data(text))
    parser = _parser()
    tokens = parser.parse(shown)
    if any(token.level >= parser.options.maxNesting - 1 for token in tokens):
        # The parser has dropped all that lies deeper, so the marks of nesting are read as text.
        tokens = parser.disable(["list", "blockquote"]).parse(shown)
    closed_tags = _closed_tags(shown)
    for token in tokens:
        if token.type == "html_block":
            token.content = _escape_placeholders(token.content, closed_tags)
        elif token.children:
            _keep_inline_text(token.children, _closed_tags(token.content))
    # Some of what is removed, such as a link's definition, would have been shown nowhere anyway.
    hid_text = shown != text and _block_texts(shown) != _block_texts(text)
    return str(parser.renderer.render(tokens, parser.options, {})), hid_text


def _parser() -> MarkdownIt:
    parser = MarkdownIt("js-default", {"html": True})
    parser.block.ruler.at("reference", _link_definition)
    interrupted = ["paragraph", "reference", "blockquote"]
    parser.block.ruler.at("html_block", _html_block, {"alt": interrupted})
    parser.core.ruler.after("block", "surplus_cells", _keep_surplus_cells)
    parser.core.ruler.after("inline", "loose_marks", _drop_loose_marks)
    parser.inline.ruler.before("escape", "tex", _tex)
    # No page is shown, so no target is unsafe. A refused link would keep its target as text.
    parser.validateLink = lambda url: True  # type: ignore[method-assign]
    return parser


def _block_texts(text: str) -> list[str]:
    return [token.content for token in MarkdownIt("js-default").disable("inline").parse(text)]


def _link_definition(state: StateBlock, line: int, end: int, silent: bool) -> bool:
    """Read a link's definition, but leave a footnote such as `[^1]: Untaxed` as text."""
    is_footnote = state.src.startswith("[^", state.bMarks[line] + state.tShift[line])
    return not is_footnote and rules_block.reference(state, line, end, silent)


def _html_block(state: StateBlock, line: int, end: int, silent: bool) -> bool:
    """Read a block of HTML. Within any other tag, such as MDX's `<Note>`, Markdown goes on."""
    tag = _FIRST_TAG.match(state.src, state.bMarks[line] + state.tShift[line])
    is_html = tag is not None and tag[1].lower() in (*block_names, "pre", "math")
    return is_html and rules_block.html_block(state, line, end, silent)


def _tex(state: StateInline, silent: bool) -> bool:
    """Keep a formula between dollars as it is written, with its backslashes and stars."""
    formula = _TEX.match(state.src, state.pos, state.posMax)
    if formula is None:
        return False
    if not silent:
        state.pending += formula[0]
    state.pos = formula.end()
    return True


def _keep_surplus_cells(state: StateCore) -> None:
    """Give a row the cells that the header has no column for. They would be dropped."""
    lines = state.src.split("\n")
    tokens = []
    written: list[str] = []
    cells_read = 0
    for token in state.tokens:
        if token.type == "tr_open" and token.map:
            row = lines[token.map[0]].lstrip(" \t>").rstrip()
            written = escapedSplit(row.removeprefix("|"))
            cells_read = 0
        elif token.type in ("td_open", "th_open"):
            cells_read += 1
        elif token.type == "tr_close":
            for text in filter(str.strip, written[cells_read:]):
                content = Token("inline", "", 0, content=text.strip(), children=[])
                tokens += [Token("td_open", "td", 1), content, Token("td_close", "td", -1)]
        tokens.append(token)
    state.tokens = tokens


def _drop_loose_marks(state: StateCore) -> None:
    """Take the marks off bold text and links that the standard refuses. Escaped marks stay."""
    for block in state.tokens:
        texts = [token for token in block.children or () if token.type == "text"]
        joined = "\0".join(token.content for token in texts)  # The parser allows no NUL in a text.
        joined = _LOOSE_LINK.sub(r"\1", _LOOSE_BOLD.sub(r"\1", joined))
        for token, content in zip(texts, joined.split("\0"), strict=False):
            token.content = content


def _closed_tags(text: str) -> set[str]:
    return {name.lower() for name in _CLOSING_TAG.findall(text)}


def _escape_placeholders(html: str, closed_tags: set[str]) -> str:
    """Make text of what only looks like a tag, such as `<your-bucket>` or `List<String>`."""

    def rewrite(tag: re.Match[str]) -> str:
        name = tag["name"].lower()
        has_attributes = "=" in tag["rest"]
        is_closed = name in closed_tags or tag["rest"].endswith("/")
        may_stay_open = name in _NEEDS_NO_CLOSING or (has_attributes and name in _OFTEN_UNCLOSED)
        return tag[0] if is_closed or may_stay_open else escape(tag[0])

    return _TAG.sub(rewrite, html)


def _keep_inline_text(tokens: Sequence[Token], closed_tags: set[str]) -> None:
    """Keep a paragraph's placeholders, and the marks in `2*3*4` and `__init__`."""
    openings = []
    for position, token in enumerate(tokens):
        if token.type == "html_inline":
            token.content = _escape_placeholders(token.content, closed_tags)
        elif token.type in ("em_open", "strong_open"):
            openings.append(position)
        elif token.type in ("em_close", "strong_close"):
            start = openings.pop()
            if not _is_emphasis(tokens, start, position):
                for mark in (tokens[start], token):
                    mark.type = "text"
                    mark.content = mark.markup


def _is_emphasis(tokens: Sequence[Token], start: int, end: int) -> bool:
    if tokens[start].markup == "__":
        return not (end == start + 2 and _PYTHON_NAME.fullmatch(tokens[start + 1].content))
    before = tokens[start - 1].content[-1:] if start > 0 else ""
    after = tokens[end + 1].content[:1] if end + 1 < len(tokens) else ""
    return not all(side.isascii() and side.isalnum() for side in (before, after))
