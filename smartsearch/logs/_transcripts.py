"""Reads the tagged transcripts of SmartSearch's authors, of Search-R1 and of their kin."""

import re
from collections.abc import Iterator
from itertools import zip_longest

from smartsearch.agent import _tags as tags
from smartsearch.logs._account import Gap
from smartsearch.logs._replies import read_reply
from smartsearch.records import ToolCall, Turn

_TAG = re.compile(r"<(?P<closes>/?)(?P<name>search|result|information|answer)>")
_EXCERPT = 200  # Characters. Looking no further between two tags keeps the time linear.
_RESULTS = ("result", "information")
# R1-Searcher's, Search-o1's and others': what opens and closes a query, and then its results.
_OTHER_TAGS = (
    ("<|begin_of_query|>", "<|end_of_query|>", "<|begin_of_documents|>", "<|end_of_documents|>"),
    ("<begin_of_query>", "<end_of_query>", "<begin_of_documents>", "<end_of_documents>"),
    (
        "<|begin_search_query|>",
        "<|end_search_query|>",
        "<|begin_search_result|>",
        "<|end_search_result|>",
    ),
    ("<query>", "</query>", "<information>", "</information>"),
)
_RESULTS_TAG = re.compile(r"</search>\s*<(?P<opens>result|information)>|</(?:result|information)>")
_OUR_TAGS = ("<search>", "</search>", "<information>", "</information>")
_FIRST_ACTION = re.compile("<search>|<tool_call>")
_TRANSCRIPT_END = re.compile(
    r"</answer>(?:<\|\w{1,20}\|>\s*\n|[ \t]*\n(?:[ \t]*(?:-{3,}|={3,})?\n)+)"
)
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
    first = _FIRST_ACTION.search(text)
    return first is not None and first[0] == "<tool_call>"


def _in_our_tags(text: str) -> str:
    """Replace another agent's tags for queries and results with ours."""
    if "<search>" in text:
        return text
    for other_tags in _OTHER_TAGS:
        if other_tags[0] in text:
            for other_tag, our_tag in zip(other_tags, _OUR_TAGS, strict=True):
                text = text.replace(other_tag, our_tag)
            break
    return text


def split_file(text: str) -> list[tuple[int, str]]:
    """Return a file's transcripts with their line numbers. Each has one line, or many."""
    lines = text.split("\n")
    tagged = list(filter(has_tags, lines))
    whole = [line for line in tagged if "</search>" in line and "</answer>" in line]
    is_escaped = any("\\n" in line for line in tagged)
    if is_escaped or len(whole) > len(tagged) / 2:
        return [(number, _unescape(line)) for number, line in enumerate(lines, 1) if line.strip()]
    return list(_split_after_answers(text))


def _split_after_answers(text: str) -> Iterator[tuple[int, str]]:
    """Yield transcripts of many lines, each of which ends at a blank line after an answer."""
    start = 0
    line = 1
    for end in _TRANSCRIPT_END.finditer(text):
        part = text[start : end.end()]
        bare = _without_roles(part)
        is_prompt = _USER.search(bare) and not _ASSISTANT.search(bare)
        if not is_prompt:  # A prompt may quote an answer as an example.
            yield line, part
            start = end.end()
            line += part.count("\n")
    if text[start:].strip():
        yield line, text[start:]


def _unescape(line: str) -> str:
    """Undo the backslash escapes with which a log puts a transcript on one line."""

    def character(escape: re.Match[str]) -> str:
        code = escape[2] or escape[3]
        if code:
            return chr(int(code, 16)).encode(errors="replace").decode()
        return {"n": "\n", "r": "\r", "t": "\t"}.get(escape[1], escape[4])

    return _ESCAPE.sub(character, line)


def _without_roles(text: str) -> str:
    """Remove the lines `user` and `assistant` from around each search's results."""
    tagged = _BARE_RESULTS.sub(r"user<result>\1</result>", _in_our_tags(text))
    joined, count = _BEFORE_RESULTS.subn("", tagged)
    return _AFTER_RESULTS.sub(r"\1", joined) if count else text


def split_prompt(text: str) -> tuple[str, str]:
    """Split a transcript into any prompt, which may quote the tags, and the agent's part."""
    text = _without_roles(text)
    found = _ASSISTANT.search(text)
    if found and text[: found.start()].rstrip().endswith("</tool_response>"):
        found = None  # It has no prompt, and this opens the agent's second turn.
    found = found or _SEARCH_R1_PROMPT.match(text)
    return (text[: found.end()], text[found.end() :]) if found else ("", text)


def question_in(prompt: str) -> str:
    """Return the question in a prompt's last turn of the user."""
    from_last_turn = _USER.split(prompt)[-1]
    last_turn = _ASSISTANT.split(from_last_turn)[0]
    question = _SPECIAL_TOKEN.sub("", last_turn).rpartition("Question:")[2].strip()
    return question.removeprefix("New task:\n")  # This is how smolagents puts it.


def bare_question(question: str) -> str:
    """Return a row's question without the prompt that a trainer has put around it."""
    is_prompt = has_tags(question) or _SPECIAL_TOKEN.search(question)
    return question_in(question) if is_prompt else question.strip()


def _close_cut_results(text: str) -> str:
    """Give results that were cut for length their closing tag back, before the next thought."""
    found = list(_RESULTS_TAG.finditer(text))
    pieces = []
    start = 0
    for tag, next_tag in zip_longest(found, found[1:]):
        is_closed = next_tag and not next_tag["opens"]
        if tag["opens"] and not is_closed:
            end = next_tag.start() if next_tag else len(text)
            thought = text.find("<think>", tag.end(), end)
            if thought < 0 and next_tag:  # The next search has no thought in tags before it.
                thought = text.rfind("<search>", tag.end(), end)
            if thought >= 0:
                pieces += [text[start:thought], f"</{tag['opens']}>"]
                start = thought
    return "".join(pieces) + text[start:]


def read_transcript(text: str, gaps: list[Gap]) -> list[Turn]:
    """Return a transcript's turns, and add to `gaps` the searches and results that are in none.

    A last search that never ran is kept, without results.
    """
    text = _close_cut_results(_in_our_tags(_without_roles(text)))
    turns: list[Turn] = []
    opened: re.Match[str] | None = None  # The tag that is not closed yet.
    stray: re.Match[str] | None = None  # The opening tag of results that follow no search.
    search: ToolCall | None = None  # The search that waits for its results.
    thought_start = search_start = search_end = 0

    def thought_until(end: int) -> str:
        return re.sub("</?think>", "", text[thought_start:end]).strip()

    for tag in _TAG.finditer(text):
        name = tag["name"]
        if opened and opened["name"] in _RESULTS:  # Inside results, all other tags are text.
            if tag["closes"] and name == opened["name"] and search:
                results = text[opened.end() : tag.start()]
                turns.append(_search_turn(thought_until(search_start), search, results, gaps))
                thought_start = tag.end()
                opened = search = None
        elif not tag["closes"]:
            follows_search = search and _is_blank(text, search_end, tag.start())
            opened = tag if name not in _RESULTS or follows_search else None
            stray = stray if opened else tag
        elif _is_notice(text, opened or stray, tag):
            opened = stray = None
        elif opened and name == opened["name"]:
            action = tags.read_turn(text[opened.start() : tag.end()])
            gaps += _without_reply(search)
            if action.answer is not None:
                gaps += _after_answer(text[tag.end() :])
                return [*turns, Turn(thought_until(opened.start()), answer=action.answer)]
            if not action.calls:
                gaps.append(Gap("no_query", "search"))
            search = action.calls[0] if action.calls else None
            search_start = opened.start()
            search_end = tag.end()
            opened = None
        elif name in _RESULTS:
            start = stray.end() if stray else max(search_end, thought_start)
            gaps.append(Gap("stray_reply", text[start : min(tag.start(), start + _EXCERPT)]))
            stray = None
        elif name == "search":
            gaps.append(Gap("other", "a </search> that was never opened"))
    if opened and opened["name"] in _RESULTS:
        raise ValueError(f"a <{opened['name']}> is never closed")
    if opened:
        gaps.append(Gap("other", f"a <{opened['name']}> that is never closed"))
    if search:
        gaps += _without_reply(search)
        turns.append(Turn(thought_until(search_start), (search,)))
    if not turns:
        raise ValueError("it holds no whole <search> or <answer>")
    return turns


def _is_blank(text: str, start: int, end: int) -> bool:
    return not text[start : min(end, start + _EXCERPT)].strip()


def _is_notice(text: str, opening: re.Match[str] | None, closing: re.Match[str]) -> bool:
    """Whether the tags only say what goes "between <search> and </search>"."""
    if opening is None or closing.start() - opening.end() > _EXCERPT:
        return False
    return text[opening.end() : closing.start()].strip() == "and"


def _search_turn(thought: str, search: ToolCall, results: str, gaps: list[Gap]) -> Turn:
    observation, left_out = read_reply(results, is_as_seen=True)
    gaps += (Gap(gap.kind, gap.what or search.arguments["query"]) for gap in left_out)
    if observation is None:
        return Turn(thought, (search,), well_formed=False)
    return Turn(thought, (search,), observations=(observation,))


def _without_reply(search: ToolCall | None) -> list[Gap]:
    return [Gap("no_reply", search.arguments["query"])] if search else []


def _after_answer(rest: str) -> list[Gap]:
    has_searches = any(tag["name"] != "answer" for tag in _TAG.finditer(rest))
    return [Gap("other", f"searches after the answer: {rest.strip()}")] if has_searches else []
