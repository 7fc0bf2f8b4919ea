"""Reads a Word document as HTML, without the text that Word marks as hidden."""

import zipfile
from collections.abc import Mapping
from io import BytesIO
from pathlib import Path
from typing import IO, Any

import mammoth
from lxml import etree

from smartsearch.base._files import require_small_archive

_STYLES = "word/styles.xml"
# These hold no text, and mammoth fails on a field that has lost its beginning.
_KEPT_IN_A_HIDDEN_RUN = ("{*}rPr", "{*}fldChar", "{*}instrText")


def word_as_html(path: Path) -> str:
    """Return the document's HTML. One hidden paragraph stands for any text that Word hides."""
    require_small_archive(path)
    with path.open("rb") as file:
        whole = _convert(file)
    with zipfile.ZipFile(path) as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    if not any(b"vanish" in content for content in parts.values()):
        return whole
    shown = _convert(_without_hidden_text(parts))
    return whole if shown == whole else f"{shown}<p hidden>Hidden text</p>"


def _convert(file: IO[bytes]) -> str:
    style_map = "p[style-name='Title'] => h1:fresh"
    return str(mammoth.convert_to_html(file, style_map=style_map, convert_image=lambda _: []).value)


def _without_hidden_text(parts: Mapping[str, bytes]) -> IO[bytes]:
    """Return a copy of the document with its hidden runs emptied, since mammoth would show them."""
    styles = _parse(parts.get(_STYLES, b"<styles/>")).iter("{*}style")
    styles_by_id = {_attribute(style, "styleId"): style for style in styles}
    copy = BytesIO()
    with zipfile.ZipFile(copy, "w") as archive:
        for name, content in parts.items():
            if name.endswith(".xml") and b"wordprocessingml" in content:
                tree = _parse(content)
                for run in list(tree.iter("{*}r")):
                    if _is_hidden(run, styles_by_id):
                        run[:] = list(run.iterchildren(_KEPT_IN_A_HIDDEN_RUN))
                content = etree.tostring(tree)
            archive.writestr(name, content)
    return copy


def _is_hidden(run: Any, styles: Mapping[str | None, Any]) -> bool:
    """Whether a run of text is hidden by its own mark, its style or its paragraph's style."""
    mark = _hidden_mark(run)
    if mark is not None:
        return mark
    references = run.findall("{*}rPr/{*}rStyle")
    paragraph = next(run.iterancestors("{*}p"), None)
    if paragraph is not None:
        references += paragraph.findall("{*}pPr/{*}pStyle")
    return any(_style_hides(reference, styles) for reference in references)


def _style_hides(reference: Any, styles: Mapping[str | None, Any]) -> bool:
    """Whether the style that `reference` names hides text, itself or by one that it is based on."""
    for _ in styles:  # The bound ends a circle of styles.
        style = None if reference is None else styles.get(_attribute(reference, "val"))
        if style is None:
            break
        mark = _hidden_mark(style)
        if mark is not None:
            return mark
        reference = style.find("{*}basedOn")
    return False


def _hidden_mark(element: Any) -> bool | None:
    """Whether a run or a style switches hiding on or off, or None if it does neither."""
    vanish = element.find("{*}rPr/{*}vanish")
    return None if vanish is None else _attribute(vanish, "val") not in ("0", "false", "off")


def _attribute(element: Any, name: str) -> str | None:
    """Return an attribute in the element's own namespace, which differs between Word's formats."""
    value: str | None = element.get(etree.QName(etree.QName(element).namespace, name))
    return value


def _parse(content: bytes) -> Any:
    try:
        return etree.parse(BytesIO(content), etree.XMLParser(resolve_entities=False))
    except etree.XMLSyntaxError as error:
        raise ValueError(f"this Word document cannot be read ({error})") from error
