"""A tokenizer that never lets plain text become a control token."""

import re
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import Any

from jinja2 import TemplateError

from smartsearch.base import SmartSearchError, digest
from smartsearch.llm._checkpoints import load_pretrained

Message = Mapping[str, Any]
_BEGIN = "{# The model's own template begins. #}"
_END = "{# The model's own template ends. #}"
_PLACEHOLDER = "(the reply so far)"
_EXCHANGE = ({"role": "user", "content": "?"}, {"role": "assistant", "content": _PLACEHOLDER})
# Every run is told the same date, because runs share steps and cached replies, whose keys hold it.
_TODAY = datetime(2026, 12, 1)
_CLOCK = "{%- macro strftime_now(format) %}"
_THINK_TAGS = ("<think>", "</think>")
_DELETES_THINK_SWITCH = re.compile(r"""\.replace\(["']/think["'], *["']{2}\)""")
_HIDE_TAG = '.replace("</think>", "</ think>")'
_SHOW_TAG = '.replace("</ think>", "</think>")'


class TemplateRefusalError(SmartSearchError):
    """A chat template has raised an error at the messages that it was given."""


def _with_pinned_date(template: str) -> str:
    """Return the template with a clock that always shows `_TODAY`, in any server too."""
    if "strftime_now" not in template or _CLOCK in template:
        return template
    codes = sorted(set(re.findall(r"%-?[a-zA-Z]", template)))
    filled = "".join(f".replace({code!r}, {_TODAY.strftime(code)!r})" for code in codes)
    return _CLOCK + "{{ format" + filled + " }}{% endmacro %}\n" + template


def _keeping_think_tags(template: str) -> str:
    """Return a template that spares "</think>", where it deletes the switch "/think" from text."""
    if _HIDE_TAG in template:
        return template
    return _DELETES_THINK_SWITCH.sub(rf"{_HIDE_TAG}\g<0>{_SHOW_TAG}", template)


class TagEscaper:
    """A function that breaks markers up with a space, so that text cannot pose as one of them."""

    def __init__(self, markers: Iterable[str]) -> None:
        # A pattern that begins with a character is searched for far faster than a lookahead.
        starts = (f"{re.escape(m[0])}(?={re.escape(m[1:])})" for m in sorted(markers))
        self._marker_start = re.compile("|".join(starts) or "(?!)")

    def __call__(self, text: str) -> str:
        return self._marker_start.sub(r"\g<0> ", text)


class Tokenizer:
    """A model's tokenizer and chat template. `escape` makes a text safe to put in a prompt."""

    def __init__(self, model: str) -> None:
        self.pretrained = load_pretrained("AutoTokenizer", model)
        if self.pretrained.chat_template is None:
            raise SmartSearchError(f"{model} has no chat template. Use an instruction model.")
        # An export wraps the model's template for servers. We use only the template inside.
        whole = self.pretrained.get_chat_template()
        inner = whole.partition(_BEGIN + "\n")[2].rpartition(_END)[0] or whole
        self.pretrained.chat_template = _with_pinned_date(_keeping_think_tags(inner))
        # The name comes from the vocabulary, so it survives a fine-tune and a move of the folder.
        self.name = f"vocabulary-{digest(self.pretrained.get_vocab())}"
        self.size = len(self.pretrained)
        added = (str(token) for token in self.pretrained.added_tokens_decoder.values())
        self.markers = [text for text in added if len(text.strip()) > 1 and not text.isalnum()]
        self.escape = TagEscaper(self.markers)
        # We write a note ourselves, and it may name these tags, which some models have as tokens.
        self.escape_note = TagEscaper(set(self.markers).difference(_THINK_TAGS))
        # transformers' wrapper works out offsets and checks every id, which doubles the time.
        self._backend = self.pretrained.backend_tokenizer

    @cached_property
    def end_of_turn(self) -> int:
        """The token that the template puts after a reply. In Gemma, that is not the end of text."""
        before_next_turn = self._after_reply("?")
        after_reply = self.render(_EXCHANGE, goes_on=False).partition(_PLACEHOLDER)[2].lstrip()
        uses_end_of_text = str(self.pretrained.eos_token) in before_next_turn
        if not uses_end_of_text and after_reply.startswith(tuple(self.markers)):
            return self.encode(after_reply)[0]
        return int(self.pretrained.eos_token_id)

    def _after_reply(self, user_text: str) -> str:
        """Return all that the template writes between a reply and the next, around a message."""
        whole = self.render([*_EXCHANGE, {"role": "user", "content": user_text}])
        return whole.partition(_PLACEHOLDER)[2]

    @cached_property
    def turn_ends(self) -> frozenset[int]:
        """The tokens at which sampling stops: the end of a turn, and the end of text."""
        return frozenset({self.end_of_turn, self.pretrained.eos_token_id} - {None})

    def encode(self, text: str) -> tuple[int, ...]:
        """Encode text as it is. Pass text from users and passages through `escape` first."""
        return tuple(self._backend.encode_batch_fast([text], add_special_tokens=False)[0].ids)

    def decode(self, ids: Sequence[int]) -> str:
        return str(self._backend.decode(ids, skip_special_tokens=False))

    def decode_turn(self, ids: Sequence[int]) -> tuple[str, bool]:
        """Return a turn's text without the end-of-turn token, and whether it had one."""
        ended = ids[-1] in self.turn_ends
        return self.decode(ids[:-1] if ended else ids), ended

    def render(self, messages: Sequence[Message], goes_on: bool = True, **options: Any) -> str:
        """Apply the chat template, escaping nothing. `goes_on` opens the assistant's next turn."""
        try:
            text: str = self.pretrained.apply_chat_template(
                list(messages), add_generation_prompt=goes_on, tokenize=False, **options
            )
        except (TemplateError, TypeError) as error:  # Some take only text for a call's arguments.
            roles = ", ".join(message["role"] for message in messages)
            raise TemplateRefusalError(
                f"The chat template of {self.pretrained.name_or_path} refuses messages "
                f"with the roles {roles}: {error}"
            ) from error
        return text

    def chat(self, messages: Iterable[Message], **options: Any) -> tuple[int, ...]:
        """Return the ids of the prompt for the assistant's reply to `messages`.

        A system message is not escaped: the operator wrote it, and may name a tag that is a token.
        """
        safe = [
            m if m["role"] == "system" else {**m, "content": self.escape(m["content"])}
            for m in messages
        ]
        return self.encode(self.render(safe, **options))

    def template_between(self, before: str, after: str = "") -> str:
        """Return the chat template with more Jinja code before and after it."""
        # Jinja drops a template's last line break, but would keep it once more code follows.
        inner = self.pretrained.chat_template.removesuffix("\n")
        return f"{before}{_BEGIN}\n{inner}{_END}\n{after}"

    def interjection(self, text: str, after_end: bool) -> tuple[int, ...]:
        """Return ids that end the assistant's turn, add a user's message, and open the next turn.

        With `after_end`, the assistant's turn has already ended.
        """
        rest = self._after_reply(self.escape_note(text))
        if after_end:
            rest = rest.removeprefix(self.decode([self.end_of_turn]))
        # Some templates open a thought, but after its first turn the model does that itself.
        return self.encode(re.sub(r"<think>\s*$", "", rest))

    def save(self, folder: Path) -> None:
        self.pretrained.save_pretrained(folder)
