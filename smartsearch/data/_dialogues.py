"""Reads the earlier turns of a question's dialogue."""

from smartsearch.base._columns import Row


def read_history(fields: Row) -> tuple[str, ...]:
    """Return the row's earlier turns: the user's, the assistant's, and so on."""
    history = fields.get("history")
    if not isinstance(history, list):
        return ()
    if len(history) % 2 or not all(isinstance(turn, str) for turn in history):
        raise ValueError("the history must hold a question and its answer for each earlier turn")
    return tuple(turn.strip() for turn in history)
