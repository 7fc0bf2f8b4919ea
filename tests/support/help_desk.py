"""A folder of documents with no links, and what a model would reply about them."""

import re

from smartsearch.base import NOT_FOUND

from support.endpoints import completion

ROOMS = ("Alder", "Birch", "Cedar", "Elm", "Fir", "Hazel", "Larch", "Maple", "Oak", "Pine")
_ROOM = re.compile("|".join(ROOMS))


def seats(room):
    return 20 + ROOMS.index(room)


def write_documents(folder):
    """Each room has a file of two passages, where `data.cut_words` is 20."""
    folder.mkdir()
    for room in ROOMS:
        (folder / f"{room.lower()}.md").write_text(
            f"# {room}\n\nThe room {room} has seats for {seats(room)} people, who all have a good "
            f"view of the screen.\n\nThe key of {room} is kept by the porter, and must be back "
            "before the building closes."
        )
    return folder


def reply(body):
    """Stands in for the writer, the guided agent and the judge of answers."""
    task, asked = body["messages"][0]["content"], body["messages"][-1]["content"]
    question = asked.rpartition("Question: ")[2]
    room = next(iter(_ROOM.findall(question) or _ROOM.findall(asked)), "")
    if "the given kind of detail" in task:
        return completion(f"Question: When was {room} last painted?")
    if "two questions in a row" in task:
        return completion(_ROOM.sub("it", asked.rpartition("Next question: ")[2]))
    if "help desk" in task:
        return completion(_draft(asked, room))
    if "Write a search query" in task:
        return completion(f"{room} {'key' if 'unlock' in question else 'seats'}")
    if "from the passages alone" in task:
        return completion(_answer(asked, question, room))
    return completion("Yes")


def _draft(asked, room):
    if "porter" in asked.rpartition("Passage: ")[2]:
        return f"Question: Who can unlock {room} for me?\nAnswer: The porter keeps the key."
    return f"Question: How many fit into {room}?\nAnswer: It has seats for {seats(room)} people."


def _answer(asked, question, room):
    if "unlock" in question and f"key of {room}" in asked:
        return "The porter keeps the key."
    if "fit" in question and f"{room} has seats" in asked:
        return f"It has seats for {seats(room)} people."
    return NOT_FOUND
