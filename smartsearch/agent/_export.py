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
    """Write an export's chat template: the model's own, between the code `before` and `after`.

    That code arranges the messages as training did. It reads the values in `trained`.
    """
    holds_question = tags.QUESTION in instructions
    facts = {
        "system": "" if holds_question else instructions,
        "user": instructions if holds_question else tags.QUESTION,
        **trained,
    }
    head = f"{{%- set trained = {json.dumps(facts, ensure_ascii=False, indent=2)} %}}\n"
    whole = tokenizer.template_between(
        head + template("common") + template("history") + before, after
    )
    rewrite_for_servers(folder / "chat_template.jinja", whole.encode())


def stock_instructions(*extra: str) -> Sequence[str]:
    """Return all instructions that our policies send, longest first since one may hold another."""
    instructions = {*extra, tags.TOOL_INSTRUCTIONS, *tags.INSTRUCTIONS.values()} - {""}
    return sorted(instructions, key=lambda text: (-len(text), text))


def write_stops(folder: Path, tokenizer: Tokenizer, stops: Sequence[str]) -> None:
    """Make transformers stop at the end of a turn, and end the turn after these closing tags.

    With stop strings in its config, `generate` would raise unless it were given the tokenizer.
    """
    end = tokenizer.end_of_turn
    endings = {(*ids, end) for stop in stops for ids in _spellings(tokenizer, stop)}
    # transformers refuses a bias that names the id 0.
    biases = [[list(ids), _CERTAIN] for ids in sorted(endings) if 0 not in ids]
    path = folder / "generation_config.json"
    set_fields(path, stop_strings=None, sequence_bias=biases or None)
    if len(tokenizer.turn_ends) > 1:  # A server would know only of the end of text.
        set_fields(path, eos_token_id=sorted(tokenizer.turn_ends))


def _spellings(tokenizer: Tokenizer, tag: str) -> Iterator[tuple[int, ...]]:
    """Yield each way to tokenize a closing tag, whose first token may also hold punctuation."""
    vocabulary = tokenizer.pretrained.get_vocab()
    openers = [tokenizer.decode([n]) for token, n in vocabulary.items() if token.endswith("</")]
    for opener in ("</", *openers):
        ids = tokenizer.encode("word" + opener + tag.removeprefix("</"))
        while tag.removeprefix("<") in tokenizer.decode(ids[1:]):
            ids = ids[1:]
        yield ids


def set_fields(path: Path, **fields: object) -> None:
    """Set fields in one of transformers' config files. A value of None removes the field."""
    config = read_json(path)
    if any(config.get(name) != value for name, value in fields.items()):
        kept = {name: value for name, value in (config | fields).items() if value is not None}
        rewrite_for_servers(path, json.dumps(kept, ensure_ascii=False, indent=2).encode() + b"\n")
