"""Questions, with the gold data that only teachers, judges and metrics may see."""

from collections.abc import Sequence
from itertools import cycle
from typing import Literal

from msgspec import Struct

from smartsearch.base._refusals import is_refusal
from smartsearch.base._text import one_line


class Passage(Struct, frozen=True, omit_defaults=True):
    """A piece of a corpus, as a search returns it.

    A passage that was cut from a document has an id such as `notes.md#3`. It has the `source`,
    `date` and `author` that its corpus or its log gives. `unquoted` says that its corpus had no
    quotes around the title, so that `contents` gives back that row exactly. `anchor` is what
    follows `#` in a link to the heading that it stands under.
    """

    id: str
    title: str
    text: str
    unquoted: bool = False
    source: str = ""
    date: str = ""
    author: str = ""
    anchor: str = ""
    url: str = ""  # Its document's address, where `source` holds something else, such as "wiki".

    @classmethod
    def from_contents(cls, passage_id: str, contents: str) -> "Passage":
        """Read FlashRAG's form, whose first line is the title, quoted or not."""
        title, newline, text = contents.partition("\n")
        if not newline:
            return cls(passage_id, "", contents)
        if len(title) > 1 and title[0] == title[-1] == '"':
            return cls(passage_id, title[1:-1], text)
        return cls(passage_id, title, text, unquoted=True)

    @property
    def document(self) -> str:
        """The id of the document that it was cut from, or else its own id."""
        name, _, number = self.id.rpartition("#")
        return name if name and number.isdecimal() else self.id

    @property
    def contents(self) -> str:
        """The title and the text, in FlashRAG's form."""
        if self.unquoted:
            return f"{self.title}\n{self.text}"
        return f'"{self.title}"\n{self.text}' if self.title or "\n" in self.text else self.text


class Hop(Struct, frozen=True, omit_defaults=True):
    """One fact that a question needs, and how to look it up.

    `subject` and `relation` form the query. In them `#1` stands for the first hop's answer.
    `qualifier` tells the subject from its namesakes.
    """

    subject: str
    relation: str
    answer: str
    depends_on: tuple[int, ...] = ()
    qualifier: str = ""
    passage_id: str | None = None
    passage_title: str | None = None


def as_dialogue(history: Sequence[str], question: str) -> str:
    """Return the question as a model reads it: after the earlier turns, if there are any."""
    if not history:
        return question
    turns = zip(cycle(("User", "Assistant")), history, strict=False)
    lines = [f"{speaker}: {one_line(text)}" for speaker, text in turns]
    return "\n".join([*lines, f"User: {question}"])


class Question(Struct, frozen=True, omit_defaults=True):
    """A question, with its accepted answers and its gold evidence.

    `history` holds the earlier turns of its dialogue: the user's, the assistant's, and so on.
    `fields` are its row's other short values, by which scores can be sliced. A benchmark may have
    its own `grading`, and ask that a `sealed` question is never published.

    A question that the documents cannot answer has `NOT_FOUND` as its gold answer.
    """

    id: str
    text: str
    answers: tuple[str, ...] = ()
    hops: tuple[Hop, ...] = ()
    gold_passage_ids: tuple[str, ...] = ()
    type: str | None = None
    gold_titles: tuple[str, ...] = ()
    fields: tuple[tuple[str, str], ...] = ()
    gold_documents: tuple[str, ...] = ()
    grading: Literal["", "margin", "set"] = ""
    sealed: bool = False
    history: tuple[str, ...] = ()

    @property
    def prompt(self) -> str:
        """The question with its history, as a model reads it."""
        return as_dialogue(self.history, self.text)

    @property
    def is_unanswerable(self) -> bool:
        """Whether the documents cannot answer it, so that only a refusal is right."""
        return bool(self.answers) and all(map(is_refusal, self.answers))
