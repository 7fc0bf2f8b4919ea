"""A tokenizer that never lets plain text become a control token."""

import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from smartsearch._base import SmartSearchError, digest
from smartsearch.llm._checkpoints import load_pretrained

Message = Mapping[str, str]
_PLACEHOLDER = "(the reply so far)"


class TagEscaper:
    """Breaks markers up with a space, so that a text can hold them without meaning them."""

    def __init__(self, markers: Iterable[str]) -> None:
        ahead = "|".join(re.escape(marker) for marker in sorted(markers)) or "(?!)"
        self._marker_start = re.compile(f"(?={ahead}).")

    def __call__(self, text: str) -> str:
        return self._marker_start.sub(r"\g<0> ", text)


class Tokenizer:
    def __init__(self, model: str) -> None:
        self.pretrained = load_pretrained("AutoTokenizer", model)
        if self.pretrained.chat_template is None:
            raise SmartSearchError(f"{model} has no chat template. Use an instruction model.")
        # Named by its content, so that the name survives a fine-tune and a move of the folder.
        self.name = f"vocabulary-{digest(self.pretrained.get_vocab())}"
        self.size = len(self.pretrained)
        self.end_of_turn: int = self.pretrained.eos_token_id
        added = (str(token) for token in self.pretrained.added_tokens_decoder.values())
        self.escape = TagEscaper(t for t in added if len(t.strip()) > 1 and not t.isalnum())

    def encode(self, text: str) -> tuple[int, ...]:
        """Encodes text as it is. Pass text from users and passages through `escape` first."""
        return tuple(self.pretrained.encode(text, add_special_tokens=False, verbose=False))

    def decode(self, ids: Sequence[int]) -> str:
        return str(self.pretrained.decode(list(ids), clean_up_tokenization_spaces=False))

    def chat(
        self, messages: Iterable[Message], opening: str = "", **options: Any
    ) -> tuple[int, ...]:
        """The prompt for the assistant's reply to `messages`, which begins with `opening`."""
        safe = [{**message, "content": self.escape(message["content"])} for message in messages]
        text = self.pretrained.apply_chat_template(
            safe, add_generation_prompt=True, tokenize=False, **options
        )
        # Some templates open the thought themselves.
        return self.encode(text if text.rstrip().endswith(opening) else text + opening)

    def interjection(self, text: str, after_end: bool) -> tuple[int, ...]:
        """Ends the assistant's turn unless it has ended, adds the user's, and opens the next."""
        roles = {"user": "?", "assistant": _PLACEHOLDER}
        messages = [{"role": role, "content": content} for role, content in roles.items()]
        whole = self.decode(self.chat([*messages, {"role": "user", "content": text}]))
        rest = whole.partition(_PLACEHOLDER)[2]
        return self.encode(rest.removeprefix(self.pretrained.eos_token) if after_end else rest)

    def save(self, folder: Path) -> None:
        self.pretrained.save_pretrained(folder)
