"""Reads the earlier turns of a dialogue, in the forms in which people keep them."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from smartsearch.base._columns import Row, column_name, filled
from smartsearch.base._files import reading
from smartsearch.data._cells import as_text, decoded, tidy
from smartsearch.records import Question

_USER = ("user", "human", "question", "query", "input", "q")
_ASSISTANT = ("assistant", "ai", "gpt", "model", "bot", "answer", "response", "output", "a")
_NOT_IN_DIALOGUE = ("system", "developer", "tool", "function")
_ROLE = ("role", "from", "speaker", "type")
_CONTENT = ("content", "text", "value")


class Said(NamedTuple):
    """One message of a dialogue. Its `role` is "user" or "assistant"."""

    role: str
    text: str


def history_of(messages: Iterable[Said]) -> tuple[str, ...]:
    """Return each of the user's messages followed by its answer, which may be blank.

    A greeting that comes before the user's first message is left out.
    """
    history: list[str] = []
    for role, text in messages:
        if role == "user":
            history += [tidy(text), ""]
        elif role == "assistant" and history:
            history[-1] = tidy(f"{history[-1]}\n{text}")
    return tuple(history)


def read_history(value: object, question: str = "") -> tuple[str, ...]:
    """Read alternating texts, chat messages, or pairs of a question and its answer.

    Some programs end the history with the `question` itself, which is then left out.
    """
    items = _items(value, "history")
    are_texts = not any(isinstance(item, Mapping | list | tuple) for item in items)
    messages = list(_alternating(items) if are_texts else _messages(items))
    if messages and messages[-1].role == "user":
        if tidy(messages[-1].text) == tidy(question):
            messages.pop()
        elif are_texts:
            raise ValueError(
                f"the history has an odd number of texts ({len(items)}). It needs an answer after "
                'each question, and "" for one that got none'
            )
    return history_of(messages)


def read_chat(value: object, question: str = "") -> tuple[str, tuple[str, ...]]:
    """Return a chat's question, which is the user's last message, and the history before it.

    If the `question` is given apart, the history is all that was said before it was asked.
    """
    messages = list(_messages(_items(value, "messages")))
    places = [place for place, message in enumerate(messages) if message.role == "user"]
    if not question:
        if not places:
            raise ValueError("none of the messages is the user's")
        return messages[places[-1]].text, history_of(messages[: places[-1]])
    same = [place for place in places if tidy(messages[place].text) == tidy(question)]
    # A prompt may have been put around the question. What follows it may hold its answer.
    wrapped = [place for place in places if tidy(question) in tidy(messages[place].text)]
    unanswered = [place for place in places if place == len(messages) - 1]
    end = next(iter([*same[-1:], *wrapped, *unanswered]), len(messages))
    return question, history_of(messages[:end])


def asked(question: str, history: object = ()) -> Question:
    """Return a question that someone puts to the agent, after any earlier turns."""
    with reading("history"):
        return Question("ask", question, history=read_history(history, question))


def _items(value: object, column: str) -> list[Any]:
    items = decoded(value)
    if items is None:
        return []
    if not isinstance(items, list | tuple):
        raise ValueError(
            f'the {column} must be a list, such as [{{"role": "user", "content": "Who?"}}], but '
            f"is {value!r:.60}. If the column holds something else, rename it"
        )
    return list(items)


def _alternating(texts: Iterable[object]) -> Iterator[Said]:
    for place, text in enumerate(texts):
        yield Said("assistant" if place % 2 else "user", _text(text))


def _messages(items: Iterable[object]) -> Iterator[Said]:
    for item in items:
        if isinstance(item, Mapping):
            yield from _in_object(filled({column_name(str(k)): v for k, v in item.items()}))
        elif not isinstance(item, list | tuple) or len(item) != 2:
            raise ValueError(f"a turn must be a message or a pair, but is {item!r:.60}")
        elif item[0] in ("user", "human", "assistant", "ai", "system"):  # LangChain's short form.
            yield from _in_object({"role": item[0], "content": item[1]})
        else:
            yield from _alternating(item)


def _in_object(fields: Row) -> Iterator[Said]:
    """Yield what is said in a message with a role, or in a question with its answer."""
    role = str(_first(fields, _ROLE)).strip().lower()
    if role in _USER:
        yield Said("user", _text(_first(fields, _CONTENT)))
    elif role in _ASSISTANT:
        if not fields.get("tool_calls"):  # The text beside a call is a thought, and no answer.
            yield Said("assistant", _text(_first(fields, _CONTENT)))
    elif _first(fields, _USER) is not None:
        yield from _alternating([_first(fields, _USER), _first(fields, _ASSISTANT)])
    elif role not in _NOT_IN_DIALOGUE:
        raise ValueError(
            "a turn needs the role user or assistant, or a question and an answer, but is "
            f"{fields!r:.80}"
        )


def _first(fields: Row, names: Iterable[str]) -> object:
    return next((fields[name] for name in names if name in fields), None)


def _text(content: object) -> str:
    """Return a message's text. Of a list of parts, those that are no text are left out."""
    if isinstance(content, list):
        parts = (part.get("text") if isinstance(part, Mapping) else part for part in content)
        return "\n".join(filter(None, map(_text, parts)))
    if isinstance(content, Mapping):
        raise ValueError(f"a turn must be text, but is {content!r:.60}")
    return as_text(content)
