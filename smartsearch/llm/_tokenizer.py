"""A tokenizer that never lets plain text become a control token."""

import re
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any

from smartsearch.base import SmartSearchError, digest
from smartsearch.llm._checkpoints import load_pretrained

Message = Mapping[str, Any]
_BEGIN, _END = "{# The model's own template begins. #}", "{# The model's own template ends. #}"
_PLACEHOLDER = "(the reply so far)"
# One day for every run, since runs share steps and cached replies. Another would change their keys.
_TODAY = datetime(2026, 12, 1)
_CLOCK = "{%- macro strftime_now(format) %}"


def _with_pinned_date(template: str) -> str:
    """The template with a clock of its own that stands still, so it does in any server too."""
    if "strftime_now" not in template or _CLOCK in template:
        return template
    codes = sorted(set(re.findall(r"%-?[a-zA-Z]", template)))
    filled = "".join(f".replace({code!r}, {_TODAY.strftime(code)!r})" for code in codes)
    return _CLOCK + "{{ format" + filled + " }}{% endmacro %}\n" + template


class TagEscaper:
    """Breaks markers up with a space, so that a text can hold them without meaning them."""

    def __init__(self, markers: Iterable[str]) -> None:
        # A pattern that begins with a character is searched for far faster than a lookahead.
        starts = (f"{re.escape(m[0])}(?={re.escape(m[1:])})" for m in sorted(markers))
        self._marker_start = re.compile("|".join(starts) or "(?!)")

    def __call__(self, text: str) -> str:
        return self._marker_start.sub(r"\g<0> ", text)


class Tokenizer:
    def __init__(self, model: str) -> None:
        self.pretrained = load_pretrained("AutoTokenizer", model)
        if self.pretrained.chat_template is None:
            raise SmartSearchError(f"{model} has no chat template. Use an instruction model.")
        # An export's is made for servers. We write the prompts ourselves, through the one inside.
        whole = self.pretrained.get_chat_template()
        own = whole.partition(_BEGIN + "\n")[2].rpartition(_END)[0] or whole
        self.pretrained.chat_template = _with_pinned_date(own)
        # Named by its content, so that the name survives a fine-tune and a move of the folder.
        self.name = f"vocabulary-{digest(self.pretrained.get_vocab())}"
        self.size = len(self.pretrained)
        self.end_of_turn: int = self.pretrained.eos_token_id
        added = (str(token) for token in self.pretrained.added_tokens_decoder.values())
        self.markers = [text for text in added if len(text.strip()) > 1 and not text.isalnum()]
        self.escape = TagEscaper(self.markers)
        # transformers' wrapper works out offsets and checks every id, which doubles the time.
        self._backend = self.pretrained.backend_tokenizer

    def encode(self, text: str) -> tuple[int, ...]:
        """Encodes text as it is. Pass text from users and passages through `escape` first."""
        return tuple(self._backend.encode_batch_fast([text], add_special_tokens=False)[0].ids)

    def decode(self, ids: Sequence[int]) -> str:
        return str(self._backend.decode(ids, skip_special_tokens=False))

    def decode_turn(self, ids: Sequence[int]) -> tuple[str, bool]:
        """Its text without the end-of-turn token, and whether it had one."""
        ended = ids[-1] == self.end_of_turn
        return self.decode(ids[:-1] if ended else ids), ended

    def render(self, messages: Sequence[Message], goes_on: bool = True, **options: Any) -> str:
        """The messages as they are. With `goes_on`, the assistant's next turn is opened."""
        text: str = self.pretrained.apply_chat_template(
            list(messages), add_generation_prompt=goes_on, tokenize=False, **options
        )
        return text

    def chat(self, messages: Iterable[Message], **options: Any) -> tuple[int, ...]:
        """The prompt for the assistant's reply to `messages`.

        A system message is the operator's own, and may name a tag that is a token.
        """
        safe = [
            m if m["role"] == "system" else {**m, "content": self.escape(m["content"])}
            for m in messages
        ]
        return self.encode(self.render(safe, **options))

    def template_between(self, before: str, after: str = "") -> str:
        """Jinja drops a template's last line break, and so must we where more follows it."""
        own = self.pretrained.chat_template.removesuffix("\n")
        return f"{before}{_BEGIN}\n{own}{_END}\n{after}"

    def interjection(self, text: str, after_end: bool) -> tuple[int, ...]:
        """Ends the assistant's turn unless it has ended, adds the user's, and opens the next."""
        roles = {"user": "?", "assistant": _PLACEHOLDER}
        messages = [{"role": role, "content": content} for role, content in roles.items()]
        whole = self.decode(self.chat([*messages, {"role": "user", "content": text}]))
        rest = whole.partition(_PLACEHOLDER)[2]
        return self.encode(rest.removeprefix(self.pretrained.eos_token) if after_end else rest)

    def save(self, folder: Path) -> None:
        self.pretrained.save_pretrained(folder)
