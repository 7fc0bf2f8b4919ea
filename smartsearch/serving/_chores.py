"""Answers the requests that a chat program makes for itself, such as for a chat's title.

They come as a user's message, but are no questions to search for. These two programs' are known:
Open WebUI's, which hold the chat in a tag, and LibreChat's, which hold it after a heading.
"""

import json
import re

from smartsearch.base._text import first_words
from smartsearch.serving._service import RefusalError

_TITLE_WORDS = 8
_TITLE_CHARACTERS = 80
_FIRST_QUESTION = re.compile(r"^(?:USER|User): *(\S.*)", re.MULTILINE)
_LISTS = ("tags", "follow_ups", "queries")  # The agent cannot write these, so they stay empty.


def reply_to_chore(message: str) -> str | None:
    """Return the reply to a chat program's own request, or None if the message is not one."""
    task, tag, chat = message.lstrip().partition("<chat_history>")
    if tag and task.startswith("### Task:"):
        return _reply_to_task(task, chat)
    task, heading, chat = message.partition("\nConversation:\n")
    if heading and "title for the conversation" in task and _FIRST_QUESTION.match(chat):
        return _title(chat)
    return None


def _reply_to_task(task: str, chat: str) -> str:
    """Return what one of Open WebUI's tasks asks for, in JSON if it names a field."""
    for field in _LISTS:
        if f'"{field}"' in task:
            return json.dumps({field: []})
    if '"title"' in task:
        return json.dumps({"title": _title(chat)}, ensure_ascii=False)
    if re.search(r"\btitle\b", task, re.IGNORECASE):
        return _title(chat)
    raise RefusalError(
        400, "This is a chat program's own task, and no question. Give such tasks to another model."
    )


def _title(chat: str) -> str:
    """Return the start of the chat's first question."""
    question = _FIRST_QUESTION.search(chat)
    return first_words(question[1], _TITLE_WORDS)[:_TITLE_CHARACTERS] if question else "Search"
