"""Reads a Word document as HTML. A copy is first rewritten into what mammoth reads rightly."""

import zipfile
from collections.abc import Mapping
from copy import deepcopy
from io import BytesIO
from pathlib import Path

import mammoth
from lxml import etree

from smartsearch.base._files import require_small_archive
from smartsearch.retrieval._equations import word_equation_text
from smartsearch.retrieval._html_tree import Element

_STYLES = "word/styles.xml"
_OFF = ("0", "false", "off")
_MOST_COLUMNS = 63  # Word's own limit.
# These hold no text, and mammoth fails on a field that has lost its beginning.
_KEPT_IN_AN_EMPTIED_RUN = ("{*}rPr", "{*}fldChar", "{*}instrText")
# mammoth would drop these with the text that they wrap.
_WRAPPERS = ("{*}fldSimple", "{*}dir", "{*}bdo")
# Among rows or cells, one of these makes mammoth lose the table's merged cells.
_BOOKMARKS = ".//{*}bookmarkStart"

_Styles = Mapping[str | None, Element]


def word_as_html(path: Path) -> str:
    """Return the document's HTML.

    One hidden element stands for any text that Word hides, and one struck element for any that is
    struck out or deleted.
    """
    try:
        require_small_archive(path)
    except zipfile.BadZipFile as error:
        raise ValueError("this Word document is damaged, or has a password") from error
    try:
        copy, left_out = _rewritten(path)
        style_map = "p[style-name='Title'] => h1:fresh"
        converted = mammoth.convert_to_html(copy, style_map=style_map, convert_image=lambda _: [])
    except Exception as error:  # mammoth has no error of its own for a damaged document.
        raise ValueError(f"this Word document cannot be read ({error})") from error
    hidden = "<p hidden>Hidden text</p>" if "hidden" in left_out else ""
    struck = "<del>Struck text</del>" if "struck" in left_out else ""
    return f"{converted.value}{hidden}{struck}"


def _rewritten(path: Path) -> tuple[BytesIO, set[str]]:
    """Return the rewritten copy, and the kinds of text that were left out of it."""
    with zipfile.ZipFile(path) as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    styles = _parse(parts.get(_STYLES, b"<styles/>")).iter("{*}style")
    styles_by_id = {_attribute(style, "styleId"): style for style in styles}
    left_out: set[str] = set()
    copy = BytesIO()
    with zipfile.ZipFile(copy, "w") as archive:
        for name, content in parts.items():
            if name.endswith(".xml") and b"wordprocessingml" in content:
                root = _parse(content)
                found = _rewrite_runs(root, styles_by_id)
                if _is_read(root):
                    left_out |= found
                etree.strip_tags(root, *_WRAPPERS)
                _write_out_equations(root)
                _write_out_choices(root)
                _straighten_tables(root)
                content = etree.tostring(root)
            archive.writestr(name, content)
    return copy, left_out


def _is_read(root: Element) -> bool:
    """Whether mammoth reads this part. It passes over headers, footers and comments."""
    return etree.QName(root).localname in ("document", "footnotes", "endnotes")


def _rewrite_runs(root: Element, styles: _Styles) -> set[str]:
    """Empty the hidden and the struck runs, and return which of the two kinds held text."""
    left_out = {"struck"} if root.find(".//{*}delText") is not None else set()
    for run in list(root.iter("{*}r")):
        formats = _formats(run, styles)
        is_hidden = _is_on(formats, "vanish")
        if is_hidden or _is_on(formats, "strike") or _is_on(formats, "dstrike"):
            if any((text.text or "").strip() for text in run.iter("{*}t")):
                left_out.add("hidden" if is_hidden else "struck")
            run[:] = list(run.iterchildren(_KEPT_IN_AN_EMPTIED_RUN))
        elif "vertAlign" in formats:  # mammoth would miss one that comes from a style.
            if run.find("{*}rPr") is None:
                run.insert(0, _new(root, "rPr"))
            run.find("{*}rPr").append(deepcopy(formats["vertAlign"]))
    return left_out


def _formats(run: Element, styles: _Styles) -> dict[str, Element]:
    """Return a run's formats by name: its own, else its style's, else its paragraph's style's."""
    references = run.findall("{*}rPr/{*}rStyle")
    paragraph = next(run.iterancestors("{*}p"), None)
    if paragraph is not None:
        references += paragraph.findall("{*}pPr/{*}pStyle")
    sources = [run]
    for reference in references:
        style = styles.get(_attribute(reference, "val"))
        while style is not None and style not in sources:  # Styles may form a circle.
            sources.append(style)
            base = style.find("{*}basedOn")
            style = None if base is None else styles.get(_attribute(base, "val"))
    return {
        etree.QName(mark).localname: mark
        for source in reversed(sources)
        for mark in source.iterfind("{*}rPr/{*}*")
    }


def _is_on(formats: Mapping[str, Element], name: str) -> bool:
    return name in formats and _attribute(formats[name], "val") not in _OFF


def _write_out_equations(root: Element) -> None:
    for tag, space in (("{*}oMathPara", " "), ("{*}oMath", "")):
        for equation in list(root.iter(tag)):
            text = space + word_equation_text(equation) + space
            equation.getparent().replace(equation, _new_run(root, text))


def _write_out_choices(root: Element) -> None:
    """Write the chosen entry of each of a form's drop-down lists, which has no text of its own."""
    for choices in list(root.iter("{*}ddList")):
        entries = [_attribute(entry, "val") for entry in choices.iterfind("{*}listEntry")]
        settings = [*choices.findall("{*}result"), *choices.findall("{*}default")]
        chosen = int(_attribute(settings[0], "val") or 0) if settings else 0
        run = next(choices.iterancestors("{*}r"), None)
        if run is not None and chosen < len(entries):
            run.addprevious(_new_run(root, entries[chosen] or ""))


def _straighten_tables(root: Element) -> None:
    """Give each row a cell for every column, and each merge the one form that mammoth knows."""
    for bookmark in root.findall(_BOOKMARKS):
        if etree.QName(bookmark.getparent()).localname in ("tbl", "tr"):
            bookmark.getparent().remove(bookmark)
    for row in list(root.iter("{*}tr")):
        for skipped in row.findall("{*}trPr/{*}gridBefore"):
            for _ in range(min(int(_attribute(skipped, "val") or 0), _MOST_COLUMNS)):
                row.insert(0, _new(root, "tc"))
        _span_merged_columns(root, row)


def _span_merged_columns(root: Element, row: Element) -> None:
    """Turn the older form of merged columns, with a cell for each, into one cell that spans."""
    span = None
    for cell in row.findall("{*}tc"):
        merge = cell.find("{*}tcPr/{*}hMerge")
        if merge is None:
            span = None
        elif span is None or _attribute(merge, "val") == "restart":
            span = _new(root, "gridSpan")
            span.set(_name_beside(span, "val"), "1")
            merge.addnext(span)
        else:
            span.set(_name_beside(span, "val"), str(int(_attribute(span, "val") or 1) + 1))
            row.remove(cell)


def _new(root: Element, name: str) -> Element:
    return root.makeelement(_name_beside(root, name))


def _new_run(root: Element, text: str) -> Element:
    run = _new(root, "r")
    etree.SubElement(run, _name_beside(root, "t")).text = text
    return run


def _attribute(element: Element, name: str) -> str | None:
    value: str | None = element.get(_name_beside(element, name))
    return value


def _name_beside(element: Element, name: str) -> str:
    """Return a name in the element's own namespace, which differs between Word's formats."""
    return str(etree.QName(etree.QName(element).namespace, name))


def _parse(content: bytes) -> Element:
    return etree.fromstring(content, etree.XMLParser(resolve_entities=False))
