"""Reads the tagged transcripts of SmartSearch's authors, of Search-R1 and of their kin."""

import re
from bisect import bisect
from collections.abc import Iterator

from smartsearch.agent import _tags as tags
from smartsearch.logs._passages import observations
from smartsearch.records import Turn

_TAG = re.compile(r"<(/?)(search|result|information|answer)>")
_RESULTS = ("result", "information")
# R1-Searcher's, Search-o1's and others': what opens and closes a query, and then its results.
_OTHER_TAGS = (
    ("<|begin_of_query|>", "<|end_of_query|>", "<|begin_of_documents|>", "<|end_of_documents|>"),
    ("<begin_of_query>", "<end_of_query>", "<begin_of_documents>", "<end_of_documents>"),
    tuple(f"<|{end}_search_{part}|>" for part in ("query", "result") for end in ("begin", "end")),
    ("<query>", "</query>", "<information>", "</information>"),
)
_OURS = ("<search>", "</search>", "<information>", "</information>")
_FIRST_ACTION = re.compile("<search>|<tool_call>")
_BETWEEN = re.compile(r"</answer>(?:<\|\w{1,20}\|>\s*\n|[ \t]*\n(?:[ \t]*(?:-{3,}|={3,})?\n)+)")
# How the chat templates of Qwen, Llama, Gemma, Granite, Phi and DeepSeek open a role's turn.
_HEADER = (
    r"(?:<\|im_start\|>|^){0}\n|<start_of_turn>{1}\n|<\|\w{{1,20}}\|>{0}<\|\w{{1,20}}\|>"
    r"|<[|\uff5c](?i:{0})[|\uff5c]>"
)
_ASSISTANT = re.compile(_HEADER.format("assistant", "model") + r"|\[/INST]", re.MULTILINE)
_USER = re.compile(_HEADER.format("user", "user") + r"|\[INST]", re.MULTILINE)
_SPECIAL_TOKEN = re.compile(r"<\|\w{1,20}\|>|<end_of_turn>")
# A trainer that decodes a whole chat leaves the roles' names around each search's results.
_GAP = r"(?:\s|<\|\w{1,20}\|>|<(?:start|end)_of_turn>|</?tool_response>)*"
_BEFORE_RESULTS = re.compile(
    rf"(?<=</search>){_GAP}(?:user|tool|ipython){_GAP}(?=<result>|<information>)"
)
_BARE_RESULTS = re.compile(
    rf"(?<=</search>){_GAP}(?:user|tool|ipython){_GAP}<tool_response>(?!\s*<(?:result|information)>)"
    r"((?:(?!<tool_response>).)*?)</tool_response>",
    re.DOTALL,
)
_AFTER_RESULTS = re.compile(
    rf"(</result>|</information>){_GAP}(?:assistant|model)(?:<\|\w{{1,20}}\|>|$)", re.MULTILINE
)
_SEARCH_R1_PROMPT = re.compile(
    r"\s*Answer the given question\..{0,2000}?Question: ?.*", re.MULTILINE
)
_ESCAPE = re.compile(r"\\(?:([nrt])|x([0-9a-f]{2})|u([0-9a-f]{4})|([\\'\"]))")


def has_tags(text: str) -> bool:
    return bool(_TAG.search(_in_our_tags(text)))


def has_calls(text: str) -> bool:
    """Whether the agent writes its calls as JSON, between Hermes's tags."""
    return bool((first := _FIRST_ACTION.search(text)) and first[0] != "<search>")


def _in_our_tags(text: str) -> str:
    if "<search>" not in text and (theirs := next((t for t in _OTHER_TAGS if t[0] in text), None)):
        for their, our in zip(theirs, _OURS, strict=True):
            text = text.replace(their, our)
    return text


def each_transcript(text: str) -> Iterator[tuple[int, str]]:
    """Those of a file, after their first lines. A blank line after an answer parts them."""
    start, line = 0, 1
    for gap in _BETWEEN.finditer(text):
        part = text[start : gap.end()]
        bare = _without_roles(part)
        is_prompt = _USER.search(bare) and not _ASSISTANT.search(bare)
        if not is_prompt:
            yield line, part
            start, line = gap.end(), line + part.count("\n")
    if text[start:].strip():
        yield line, text[start:]


def unescape(line: str) -> str:
    """Undoes the backslash escapes with which a log puts a transcript on one line."""

    def character(escape: re.Match[str]) -> str:
        if code := escape[2] or escape[3]:
            return chr(int(code, 16)).encode(errors="replace").decode()
        return {"n": "\n", "r": "\r", "t": "\t"}.get(escape[1], escape[4])

    return _ESCAPE.sub(character, line)


def _without_roles(text: str) -> str:
    """Remove the lines `user` and `assistant` from around each search's results."""
    tagged = _BARE_RESULTS.sub(r"user<result>\1</result>", _in_our_tags(text))
    joined, count = _BEFORE_RESULTS.subn("", tagged)
    return _AFTER_RESULTS.sub(r"\1", joined) if count else text


def split_prompt(text: str) -> tuple[str, str]:
    """The prompt, where the transcript holds it, and the agent's part. Prompts quote the tags."""
    text = _without_roles(text)
    found = _ASSISTANT.search(text)
    if found and text[: found.start()].rstrip().endswith("</tool_response>"):
        found = None  # It has no prompt, and this opens the agent's second turn.
    found = found or _SEARCH_R1_PROMPT.match(text)
    return (text[: found.end()], text[found.end() :]) if found else ("", text)


def question_in(prompt: str) -> str:
    prompt = _SPECIAL_TOKEN.sub("", _ASSISTANT.split(_USER.split(prompt)[-1])[0])
    return prompt.rpartition("Question:")[2].strip()


def _closed(text: str) -> str:
    """Results that were cut for length have lost their closing tag, and end at the next thought."""
    found = list(
        re.finditer(r"(</search>\s*)<(result|information)>|</(?:result|information)>", text)
    )
    thoughts, cuts = [tag.start() for tag in re.finditer("<think>", text)], []
    for tag, after in zip(found, [*found[1:], None], strict=False):
        if tag[2] and (after is None or after[2]):
            later = thoughts[(next_one := bisect(thoughts, tag.end() - 1)) : next_one + 1]
            if later and (after is None or later[0] < after.start()):
                cuts.append((later[0], f"</{tag[2]}>"))
    starts = [0, *(at for at, _ in cuts)]
    return (
        "".join(text[s:at] + end for s, (at, end) in zip(starts, cuts, strict=False))
        + text[starts[-1] :]
    )


def read_transcript(text: str) -> list[Turn]:
    """A last search that never ran is kept without results. Tags inside results are text."""
    text = _closed(_in_our_tags(_without_roles(text)))
    turns: list[Turn] = []
    thought_start, opened = 0, None
    pending: tuple[Turn, int] | None = None
    for tag in _TAG.finditer(text):
        closes, name = bool(tag[1]), tag[2]
        if opened and opened[2] in _RESULTS:
            if closes and name == opened[2] and pending:
                found = tuple(observations(text[opened.end() : tag.start()], 1) or ())
                turns.append(Turn(pending[0].thought, pending[0].calls, observations=found))
                thought_start, opened, pending = tag.end(), None, None
        elif not closes:
            follows_search = pending and not text[pending[1] : tag.start()][:200].strip()
            opened = tag if name not in _RESULTS or follows_search else None
        elif opened and text[opened.end() : tag.start()].strip() == "and":
            opened = None  # A trainer's notice says what goes "between <search> and </search>".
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
