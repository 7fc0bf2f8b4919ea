"""Writes an equation of MathML or of Word on one line, as in `x=(a+b)/2`."""

import re
from collections import defaultdict

from smartsearch.base._text import one_line
from smartsearch.retrieval._html_tree import Element

# Where two terms meet. It becomes a space if they would run together, as 1 and 1/2 would.
_GAP = "\u200a"
_NEEDED_GAP = re.compile(rf"(?<=[\w)]){_GAP}+(?=[\w(])")
_ONE_TERM = re.compile(r"\d+(?:[.,]\d+)?|[^\W\d_]+|\([^()]*\)|.?")
_INVISIBLE_OPERATOR = re.compile("[\u2061-\u2064]")
# MathML's layouts take their parts by position, and Word's by name.
_MATHML = {
    "mfrac": _GAP + "{0}/{1}",
    "msup": "{0}^{1}",
    "msub": "{0}_{1}",
    "msubsup": "{0}_{1}^{2}",
    "mover": "{0}^{1}",
    "munder": "{0}_{1}",
    "munderover": "{0}_{1}^{2}",
    "mroot": "{0}^(1/{1})",
}
_WORD = {
    "f": _GAP + "{num}/{den}",
    "sSup": "{e}^{sup}",
    "sSub": "{e}_{sub}",
    "sSubSup": "{e}_{sub}^{sup}",
    "sPre": _GAP + "_{sub}^{sup} {e}",
    "limLow": "{e}_{lim}",
    "limUpp": "{e}^{lim}",
    "func": _GAP + "{fName} {e}",
    "bar": "{e}\u0305",
}
# What stands between the rows of a matrix, or between the cells of a row.
_MATHML_SEPARATORS = {"mtable": "; ", "mtr": ", "}
_WORD_SEPARATORS = {"m": "; ", "mr": ", ", "eqArr": "; ", "oMathPara": "; "}


def term(text: str) -> str:
    """Return the text as one term of a formula, in brackets if it needs them."""
    text = _finished(text)
    return text if _ONE_TERM.fullmatch(text) else f"({text})"


def _finished(text: str) -> str:
    return one_line(_NEEDED_GAP.sub(" ", text).replace(_GAP, ""))


def _name(element: Element) -> str:
    """Return the tag without its namespace or prefix."""
    return re.split("[}:]", str(element.tag))[-1]


def mathml_text(math: Element) -> str:
    return _finished(_mathml(math))


def _mathml(element: Element) -> str:
    name = _name(element)
    if name in ("annotation", "annotation-xml", "mphantom"):
        return ""
    parts = [_mathml(child) for child in element]
    if name == "mfrac" and re.fullmatch(r"0\D*", element.get("linethickness", "")):
        return " choose ".join(map(term, parts))
    if name == "mover" and element.get("accent") == "true":
        return "".join(map(term, parts))
    if name in _MATHML:
        return _MATHML[name].format(*map(term, parts), "", "", "") + _GAP
    if name == "msqrt":
        return f"√{term(''.join(parts))}{_GAP}"
    if name == "mfenced":
        return f"{element.get('open', '(')}{', '.join(parts)}{element.get('close', ')')}"
    if name == "mspace":
        return " "
    text = element.text or ""
    if name == "mtext":
        return _GAP + text + _GAP
    symbol = _INVISIBLE_OPERATOR.sub(_GAP, text.strip())
    return symbol + _MATHML_SEPARATORS.get(name, "").join(parts)


def word_equation_text(equation: Element) -> str:
    return _finished(_word(equation))


def _word(element: Element) -> str:
    name = _name(element)
    if name == "t":
        return element.text or ""
    if name in ("del", "moveFrom"):
        return ""
    children = [child for child in element if not _name(child).endswith("Pr")]
    parts = [_word(child) for child in children]
    terms = defaultdict(str, zip(map(_name, children), map(term, parts), strict=True))
    if name == "f" and _setting(element, "type", "bar") == "noBar":
        return f"{terms['num']} choose {terms['den']}"
    if name in _WORD:
        return _WORD[name].format_map(terms) + _GAP
    if name == "rad":
        return (f"{terms['e']}^(1/{terms['deg']})" if terms["deg"] else f"√{terms['e']}") + _GAP
    if name == "nary":
        lower = f"_{terms['sub']}" if terms["sub"] else ""
        upper = f"^{terms['sup']}" if terms["sup"] else ""
        return f"{_setting(element, 'chr', '∫')}{lower}{upper} {terms['e']}{_GAP}"
    if name == "d":
        inner = _setting(element, "sepChr", "|").join(parts)
        return _setting(element, "begChr", "(") + inner + _setting(element, "endChr", ")")
    if name == "acc":
        return terms["e"] + _setting(element, "chr", "\u0302")
    return _WORD_SEPARATORS.get(name, "").join(parts)


def _setting(element: Element, name: str, default: str) -> str:
    """Return a setting of one of Word's layouts, such as the sign of a sum."""
    setting = element.find(f"{{*}}{_name(element)}Pr/{{*}}{name}")
    return default if setting is None else "".join(setting.values())
