"""Reads the tagged transcripts of SmartSearch's authors and of Search-R1."""

import re

from smartsearch.agent import _tags as tags
from smartsearch.logs._passages import passages_in_text
from smartsearch.records import Observation, Turn

_TAG = re.compile(r"<(/?)(search|result|information|answer)>")
_RESULTS = ("result", "information")
# How the chat templates of Qwen, Llama, Gemma, Granite, Phi and DeepSeek open a role's turn.
_HEADER = (
    r"(?:<\|im_start\|>|^){0}\n|<start_of_turn>{1}\n|<\|\w{{1,20}}\|>{0}<\|\w{{1,20}}\|>"
    r"|<[|\uff5c](?i:{0})[|\uff5c]>"
)
_ASSISTANT = re.compile(_HEADER.format("assistant", "model") + r"|\[/INST]", re.MULTILINE)
_USER = re.compile(_HEADER.format("user", "user") + r"|\[INST]", re.MULTILINE)
_SPECIAL_TOKEN = re.compile(r"<\|\w{1,20}\|>|<end_of_turn>")
_SEARCH_R1_PROMPT = re.compile(
    r"\s*Answer the given question\..{0,2000}?Question: ?.*", re.MULTILINE
)
_ESCAPE = re.compile(r"\\(?:([nrt])|x([0-9a-f]{2})|u([0-9a-f]{4})|([\\'\"]))")


def has_tags(text: str) -> bool:
    return bool(_TAG.search(text))


def unescape(line: str) -> str:
    """Undoes the backslash escapes with which a log puts a transcript on one line."""

    def character(escape: re.Match[str]) -> str:
        if code := escape[2] or escape[3]:
            return chr(int(code, 16)).encode(errors="replace").decode()
        return {"n": "\n", "r": "\r", "t": "\t"}.get(escape[1], escape[4])

    return _ESCAPE.sub(character, line)


def split_prompt(text: str) -> tuple[str, str]:
    """The prompt, where the transcript holds it, and the agent's part. Prompts quote the tags."""
    found = _ASSISTANT.search(text) or _SEARCH_R1_PROMPT.match(text)
    return (text[: found.end()], text[found.end() :]) if found else ("", text)


def question_in(prompt: str) -> str:
    prompt = _SPECIAL_TOKEN.sub("", _ASSISTANT.split(_USER.split(prompt)[-1])[0])
    return prompt.rpartition("Question:")[2].strip()


def read_transcript(text: str) -> list[Turn]:
    """A last search that never ran is kept without results. Tags inside results are text."""
    turns: list[Turn] = []
    thought_start, opened = 0, None
    pending: tuple[Turn, int] | None = None
    for tag in _TAG.finditer(text):
        closes, name = bool(tag[1]), tag[2]
        if opened and opened[2] in _RESULTS:
            if closes and name == opened[2] and pending:
                found = Observation(tuple(passages_in_text(text[opened.end() : tag.start()])))
                turns.append(Turn(pending[0].thought, pending[0].calls, observations=(found,)))
                thought_start, opened, pending = tag.end(), None, None
        elif not closes:
            follows_search = pending and not text[pending[1] : tag.start()][:200].strip()
            opened = tag if name not in _RESULTS or follows_search else None
        elif opened and name == opened[2]:
            thought = re.sub("</?think>", "", text[thought_start : opened.start()]).strip()
            read = tags.read_turn(text[opened.start() : tag.end()])
            if read.answer is not None:
                return [*turns, Turn(thought, answer=read.answer)]
            pending, opened = (Turn(thought, read.calls), tag.end()) if read.calls else None, None
    if opened and opened[2] in _RESULTS:
        raise ValueError(f"a <{opened[2]}> is never closed")
    if pending:
        turns.append(pending[0])
    if not turns:
        raise ValueError("it holds no whole <search> or <answer>")
    return turns
