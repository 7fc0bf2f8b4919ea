"""Finds the elements that have a style, by their own attribute or the page's style sheet."""

import re

from smartsearch.retrieval._html_tree import Element

_AT_RULE_OR_COMMENT = re.compile(r"/\*.*?\*/|@[^{};]*(?:;|\{(?:[^{}]|\{[^{}]*\})*\})", re.S)


class Style:
    """A pattern of CSS declarations, and the classes and ids that a style sheet gives it to.

    At-rules, such as those for print, do not count.
    """

    def __init__(self, declaration: str, sheet: str = "") -> None:
        self._declaration = re.compile(rf"(?<![\w-])(?:{declaration})", re.IGNORECASE)
        self._selectors: set[str] = set()
        for rule in _AT_RULE_OR_COMMENT.sub("", sheet).split("}"):
            selectors, _, declarations = rule.partition("{")
            if self._declaration.search(declarations):
                self._selectors.update(selector.strip() for selector in selectors.split(","))

    def is_on(self, element: Element) -> bool:
        if self._declaration.search(element.get("style", "")):
            return True
        if not self._selectors:
            return False
        classes = element.get("class", "").split()
        names = [f"#{element.get('id')}", *(f".{name}" for name in classes)]
        return not self._selectors.isdisjoint([*names, *(element.tag + name for name in names)])
