"""What a model's folder needs, so that any server prompts and stops the model as training did."""

import json
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from smartsearch.agent import _tags as tags
from smartsearch.llm._checkpoints import rewrite_for_servers
from smartsearch.llm._tokenizer import Tokenizer
from smartsearch.runs._stored import read_json

_TEMPLATES = Path(__file__).with_name("templates")
_CERTAIN = 1000.0  # A bias that outweighs any logit.


def template(name: str) -> str:
    return (_TEMPLATES / f"{name}.jinja").read_text(encoding="utf-8")


def write_template(
    folder: Path,
    tokenizer: Tokenizer,
    instructions: str,
    trained: Mapping[str, object],
    before: str,
    after: str = "",
) -> None:
    """The model's own template, between code that gives it the messages as training did."""
    asks = tags.QUESTION in instructions
    facts = {
        "system": "" if asks else instructions,
        "user": instructions if asks else tags.QUESTION,
        **trained,
    }
    head = f"{{%- set trained = {json.dumps(facts, ensure_ascii=False, indent=2)} %}}\n"
    whole = tokenizer.template_between(head + template("common") + before, after)
    rewrite_for_servers(folder / "chat_template.jinja", whole.encode())


def stock_instructions(*own: str) -> Sequence[str]:
    """What our policies send to any endpoint. The longest is first, since one may hold another."""
    return sorted(
        filter(None, {*own, tags.TOOL_INSTRUCTIONS, *tags.INSTRUCTIONS.values()}),
        key=lambda t: (-len(t), t),
    )


def write_stops(folder: Path, tokenizer: Tokenizer, stops: Sequence[str]) -> None:
    """Makes transformers end the turn after each of these closing tags.

    With stop strings in its config, `generate` would raise unless it were given the tokenizer.
    """
    end = tokenizer.end_of_turn
    endings = {(*ids, end) for stop in stops for ids in _spellings(tokenizer, stop)}
    # transformers refuses a bias that names the id 0.
    biases = [[list(ids), _CERTAIN] for ids in sorted(endings) if 0 not in ids]
    set_fields(folder / "generation_config.json", stop_strings=None, sequence_bias=biases or None)


def _spellings(tokenizer: Tokenizer, tag: str) -> Iterator[tuple[int, ...]]:
    """The ids of a closing tag, whose first token may also hold the punctuation before it."""
    vocabulary = tokenizer.pretrained.get_vocab()
    openers = [tokenizer.decode([n]) for token, n in vocabulary.items() if token.endswith("</")]
    for opener in ("</", *openers):
        ids = tokenizer.encode("word" + opener + tag.removeprefix("</"))
        while tag.removeprefix("<") in tokenizer.decode(ids[1:]):
            ids = ids[1:]
        yield ids


def set_fields(path: Path, **fields: object) -> None:
    """In one of transformers' configs. None removes a field."""
    known = read_json(path)
    wanted = {name: value for name, value in (known | fields).items() if value is not None}
    if any(known.get(name) != value for name, value in fields.items()):
        rewrite_for_servers(path, json.dumps(wanted, ensure_ascii=False, indent=2).encode() + b"\n")
