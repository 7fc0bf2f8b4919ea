"""Whatever the parsers that we wrote are given, they read it or say what is wrong with it."""

import struct
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from smartsearch.agent._boxes import unbox
from smartsearch.agent._tags import read_turn
from smartsearch.base import SmartSearchError
from smartsearch.logs._transcripts import read_transcript
from smartsearch.records import ToolCall
from smartsearch.retrieval._prebuilt import FlatIndex

TAGS = [f"<{end}{name}>" for name in ("think", "search", "result", "answer") for end in ("", "/")]
TANGLES = st.lists(st.sampled_from([*TAGS, "\\boxed{", "{", "}", "a", "é", " ", "\n"])).map("".join)
PHRASES = st.from_regex(r"[a-z]+( [a-z]+)?", fullmatch=True)


@given(TANGLES)
def test_a_turn_never_holds_what_the_model_did_not_write(text):
    turn = read_turn(text)
    queries = [call.arguments["query"] for call in turn.calls]
    assert len(queries) + (turn.answer is not None) <= 1
    assert all(part in text for part in (*queries, *(turn.answer or "").split()))


@given(PHRASES, PHRASES, st.sampled_from(["search", "answer"]), TANGLES)
def test_a_turn_holds_the_first_action_as_it_was_written(thought, content, action, rest):
    turn = read_turn(f"<think>{thought}</think><{action}> {content} </{action}>{rest}")
    calls, answer = ((ToolCall.search(content),), None) if action == "search" else ((), content)
    assert (turn.thought, turn.calls, turn.answer) == (thought, calls, answer)


@pytest.mark.parametrize(
    ("text", "answer"),
    [
        (" No box, 50% \\text{sure} ", "No box, 50% \\text{sure}"),
        (r"So it is \[ \boxed{\text{Mira Tolland}} \]", "Mira Tolland"),
        (r"Not \boxed{Jon Harrow}, but \boxed {Mira Tolland} {sic}", "Mira Tolland"),
        (r"\boxed{Mira} or \boxed{Jon", "Mira"),
        (r"\boxed{\boxed{\textbf{\text{Mira}}\ \mathrm{Tolland}}}", "Mira Tolland"),
        (r"\boxed{{\bf Port}~Essel}", "Port Essel"),
        (r"\boxed{12 \text{ km}}", "12 km"),
        (r"\boxed{\$1{,}250.50}", "$1,250.50"),
        (r"\boxed{13\% of AT\&T}", "13% of AT&T"),
        (r"\boxed{$-\dfrac{1}{2}$}", "-1/2"),
        (r"\boxed{19^{\text{th}}, 40^\circ, 10\,000}", "19th, 40°, 10000"),
        (r"\boxed{\text{G\"{o}del's caf\'e} \pi}", "Gödel's café π"),
        (r"\boxed{\{1, 2\}\}}", "{1, 2}}"),
        (r"\boxed{50% of C# at AT&T: $2, ~5, 3~4, a_b}", "50% of C# at AT&T: $2, ~5, 3~4, a_b"),
        (r"\boxed{C:\Users\mira}", r"C:\Users\mira"),
        (r"\boxed{\frac{a+b}{2}}", r"\frac{a+b}{2}"),
    ],
)
def test_an_answer_is_the_plain_text_of_the_last_box(text, answer):
    assert unbox(text) == read_turn(f"<answer>{text}</answer>").answer == answer


@given(st.lists(st.tuples(PHRASES, PHRASES), min_size=1, max_size=4), TANGLES)
def test_a_transcripts_sound_rounds_are_read_whatever_follows(rounds, tail):
    text = "".join(f"<search>{query}</search><result>{found}</result>" for query, found in rounds)
    turns = read_transcript(f"{text}{tail}</result>", [])[: len(rounds)]
    read = [(turn.calls[0].arguments["query"], turn.observations[0].passages) for turn in turns]
    assert [(query, passage.text) for query, (passage,) in read] == rounds


@given(
    st.sampled_from([b"IxFI", b"IxF2"]),
    *[st.integers(-1, 3) | st.just(2**31 - 1)] * 2,
    st.integers(0, 9),
    st.integers(-46, 5),
)
def test_an_index_opens_only_if_its_header_fits_its_size(
    tmp_path_factory, kind, width, rows, floats, spare
):
    whole = struct.pack("<4siq21xQ", kind, width, rows, floats) + bytes(4 * floats + 5)
    path = tmp_path_factory.getbasetemp() / "flat.index"
    path.write_bytes(whole[: max(0, len(whole) - 5 + spare)])
    shape = None
    with suppress(SmartSearchError):
        shape = FlatIndex([str(path)]).shape
    fits = kind == b"IxFI" and min(width, rows) > 0 and floats == width * rows and not spare
    assert shape == ((rows, width) if fits else None)
