"""Reads the YAML front matter of a Markdown or text file."""

from contextlib import suppress

import yaml
from frontmatter.default_handlers import YAMLHandler

_LONGEST_FRONT_MATTER = 20_000
_LONGEST_VALUE = 2000
_NULL = ("null", "Null", "NULL", "~")


def split_front_matter(text: str) -> tuple[dict[str, str], str]:
    """Return the fields of any front matter, each as text, and the rest of the document."""
    handler = YAMLHandler()
    with suppress(ValueError, RecursionError, yaml.YAMLError):
        if handler.detect(text):
            head, body = handler.split(text)
            # This loader merges no mappings. Through aliases, that can take exponential time.
            fields = yaml.load(head, yaml.BaseLoader) if len(head) < _LONGEST_FRONT_MATTER else None
            if isinstance(fields, dict):  # Otherwise it is only prose between two rules.
                metadata = fields.get("metadata")
                fields = {**metadata, **fields} if isinstance(metadata, dict) else fields
                return {name: _as_text(value) for name, value in fields.items()}, body
    return {}, text


def _as_text(value: object) -> str:
    """Return a value, or a list's values. Deeper lists are not read: aliases can make them vast."""
    items = value if isinstance(value, list) else [value]
    names = (item.get("name") if isinstance(item, dict) else item for item in items)
    texts = dict.fromkeys(name for name in names if isinstance(name, str) and name not in _NULL)
    return ", ".join(texts)[:_LONGEST_VALUE].encode(errors="replace").decode()
