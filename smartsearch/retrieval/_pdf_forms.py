"""Reads what was filled into a PDF's form. It is no part of the page's own text."""

import ctypes
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from pypdfium2 import raw as pdfium

_UNSHOWN = pdfium.FPDF_ANNOT_FLAG_HIDDEN | pdfium.FPDF_ANNOT_FLAG_NOVIEW
_BOXES = (pdfium.FPDF_FORMFIELD_CHECKBOX, pdfium.FPDF_FORMFIELD_RADIOBUTTON)
_CHOICES = (pdfium.FPDF_FORMFIELD_COMBOBOX, pdfium.FPDF_FORMFIELD_LISTBOX)


class Field(NamedTuple):
    """A field's name, what it shows and where. If it `is_box`, it is ticked or not."""

    name: str
    value: str
    is_box: bool
    left: float
    bottom: float
    top: float


def filled_fields(page: Any) -> Iterator[Field]:
    """Yield a page's fields that show something, and any text that was typed onto the page."""
    for index in range(pdfium.FPDFPage_GetAnnotCount(page)):
        annotation = pdfium.FPDFPage_GetAnnot(page, index)
        try:
            field = _field(page.pdf.formenv, annotation)
        finally:
            pdfium.FPDFPage_CloseAnnot(annotation)
        if field.value.strip() and field.top > field.bottom:
            yield field


def _field(form: Any, annotation: Any) -> Field:
    name = ""
    value = ""
    is_box = False
    subtype = pdfium.FPDFAnnot_GetSubtype(annotation)
    is_shown = not pdfium.FPDFAnnot_GetFlags(annotation) & _UNSHOWN
    if is_shown and subtype == pdfium.FPDF_ANNOT_FREETEXT:
        value = _text(pdfium.FPDFAnnot_GetStringValue, annotation, b"Contents")
    elif is_shown and subtype == pdfium.FPDF_ANNOT_WIDGET and form:
        tooltip = _text(pdfium.FPDFAnnot_GetFormFieldAlternateName, form, annotation)
        name = tooltip or _text(pdfium.FPDFAnnot_GetFormFieldName, form, annotation)
        value = _value(form, annotation)
        is_box = pdfium.FPDFAnnot_GetFormFieldType(form, annotation) in _BOXES
    box = pdfium.FS_RECTF()
    pdfium.FPDFAnnot_GetRect(annotation, box)
    bottom, top = sorted((box.bottom, box.top))
    return Field(name, value, is_box, min(box.left, box.right), bottom, top)


def _value(form: Any, annotation: Any) -> str:
    kind = pdfium.FPDFAnnot_GetFormFieldType(form, annotation)
    if kind in _BOXES:
        return "[x]" if pdfium.FPDFAnnot_IsChecked(form, annotation) else "[ ]"
    stored = _text(pdfium.FPDFAnnot_GetFormFieldValue, form, annotation)
    if kind in _CHOICES:  # What is stored may be a code for the label that is shown.
        labels = [
            _text(pdfium.FPDFAnnot_GetOptionLabel, form, annotation, option)
            for option in range(pdfium.FPDFAnnot_GetOptionCount(form, annotation))
            if pdfium.FPDFAnnot_IsOptionSelected(form, annotation, option)
        ]
        return ", ".join(labels) or stored
    flags = pdfium.FPDFAnnot_GetFormFieldFlags(form, annotation)
    is_password = flags & pdfium.FPDF_FORMFLAG_TEXT_PASSWORD
    return stored if kind == pdfium.FPDF_FORMFIELD_TEXTFIELD and not is_password else ""


def _text(getter: Callable[..., int], *arguments: object) -> str:
    """Call one of PDFium's getters of text: first for the size, and then to fill a buffer."""
    size = getter(*arguments, None, 0)
    buffer = ctypes.create_string_buffer(size)
    getter(*arguments, ctypes.cast(buffer, ctypes.POINTER(pdfium.FPDF_WCHAR)), size)
    return buffer.raw.decode("utf-16-le", "replace").rstrip("\0")
