"""The anchors of a document's headings: what follows `#` in a link to each."""

import re
import unicodedata
from collections import Counter

# As in `## Setup {#install}`, which some site generators write as `{: #install .wide}`.
_STATED = re.compile(r"\{:? ?#([^\s{}]+)[^{}]*\}$")


class Anchors:
    """Gives one document's headings their anchors, in order."""

    def __init__(self) -> None:
        self._slugs = Counter[str]()

    def split(self, heading: str, explicit: str = "") -> tuple[str, str]:
        """Return a heading's text, and its anchor: a stated one, or else GitHub's slug."""
        stated = _STATED.search(heading)
        if stated:
            return heading[: stated.start()].rstrip(), stated[1]
        slug = _slug(heading)
        repeats = self._slugs[slug]
        self._slugs[slug] += 1
        return heading, explicit or (f"{slug}-{repeats}" if slug and repeats else slug)


def _slug(heading: str) -> str:
    """Keep the letters, marks, digits, hyphens and underscores. Each space becomes a hyphen."""
    kept = (c for c in heading.lower() if c in " -_" or unicodedata.category(c)[0] in "LMN")
    return "".join(kept).replace(" ", "-")
