import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace
from transformers import AutoTokenizer

from smartsearch import SmartSearchError
from smartsearch.agent._native import NativeRenderer
from smartsearch.agent._tags import ProtocolSpec
from smartsearch.llm import Sample
from smartsearch.llm._chat_wire import write_tool
from smartsearch.llm._written_calls import read_arguments
from smartsearch.records import ContextReset, Note, Observation, Passage, ToolCall, Turn
from smartsearch.records._trajectory import SEARCH_SPEC

from support.records import FILM, POET, QUESTION, searched, trajectory
from support.templates import STYLES, styled

SPEC = ProtocolSpec("Search well.", "native")
TOOLS = [write_tool(SEARCH_SPEC)]
ASKED = [{"role": "user", "content": QUESTION.text}]
SOLVED = trajectory(searched("tide", FILM), searched("Ada Moss", POET), answer="Elmford")


@pytest.fixture(scope="module", params=STYLES)
def style(request):
    return request.param


@pytest.fixture(scope="module")
def renderer(untrained_model, style, tmp_path_factory):
    return NativeRenderer(styled(untrained_model, style, tmp_path_factory.mktemp(style)), SPEC)


@pytest.fixture(scope="module")
def served(renderer, tmp_path_factory):
    renderer.save(folder := tmp_path_factory.mktemp("export"))
    return AutoTokenizer.from_pretrained(folder)


def exchange(style, query, passage):
    call = {"type": "function", "function": {"name": "search", "arguments": {"query": query}}}
    thought = {"reasoning_content": "I need more."} if "qwen3" in style else {}
    said = {"role": "assistant", "content": "", "tool_calls": [call], **thought}
    return [said, {"role": "tool", "content": passage.contents}]


def by_template(renderer, served, style, messages, goes_on=True):
    """SmolLM2's template knows no tools, so only its export can write them."""
    tokenizer = served if style == "smollm2" else renderer.tokenizer.pretrained
    whole = [{"role": "system", "content": SPEC.instructions}, *ASKED, *messages]
    return tokenizer.apply_chat_template(
        whole, TOOLS, add_generation_prompt=goes_on, tokenize=False
    )


def sampled(renderer, before, turn):
    """As a policy might sample it: a character at a time, which encoding would never give."""
    known = len(renderer.context(before).ids)
    ids = renderer.context(before.then(replace(turn, observations=()))).ids[known:]
    pieces = (renderer.tokenizer.decode([n]) for n in ids)
    spelled = (part for p in pieces for part in ([p] if p in renderer.tokenizer.markers else p))
    ids = tuple(n for part in spelled for n in renderer.tokenizer.encode(part))
    return replace(
        renderer.read(before, Sample(ids, (-1.0,) * len(ids))), observations=turn.observations
    )


def test_every_context_and_trained_turn_is_the_templates(renderer, served, style):
    answer = {"role": "assistant", "content": "I have it.\n<answer>Elmford</answer>"}
    if "qwen3" in style:
        answer |= {"content": "<answer>Elmford</answer>", "reasoning_content": "I have it."}
    messages = [*exchange(style, "tide", FILM), *exchange(style, "Ada Moss", POET), answer]
    ids, mask, encode = [], [], renderer.tokenizer.encode
    for turns in range(3):
        prompt = encode(by_template(renderer, served, style, messages[: 2 * turns]))
        assert tuple(renderer.context(trajectory(*SOLVED.steps[:turns])).ids) == prompt
        whole = by_template(renderer, served, style, messages[: 2 * turns + 1], goes_on=False)
        ids = list(encode(whole.removesuffix("\n")))
        mask += [0] * (len(prompt) - len(mask)) + [1] * (len(ids) - len(prompt))
    (sequence,) = renderer.training_sequences(SOLVED)
    assert (sequence.ids, sequence.mask) == (ids, mask)
    (masked,) = renderer.training_sequences(SOLVED, masked=[0, 1])
    assert (
        renderer.tokenizer.decode([n for n, m in zip(ids, masked.mask, strict=True) if m]).count(
            "search"
        )
        == 0
    )


def test_an_export_needs_only_the_question(renderer, served, style):
    for turns, messages in enumerate([[], exchange(style, "tide", FILM)]):
        prompt = served.apply_chat_template([*ASKED, *messages], add_generation_prompt=True)
        assert prompt["input_ids"] == renderer.context(trajectory(*SOLVED.steps[:turns])).ids
    assert len(served) == renderer.tokenizer.size


def test_an_export_reads_earlier_turns_as_the_history(renderer, served):
    earlier = [{"role": "user", "content": "Who?"}, {"role": "assistant", "content": "Ada."}]
    prompt = served.apply_chat_template([*earlier, *ASKED], add_generation_prompt=True)
    assert (
        prompt["input_ids"] == renderer.context(replace(trajectory(), history=("Who?", "Ada."))).ids
    )


def test_a_note_follows_as_the_template_has_it(renderer, served, style):
    noted = trajectory(searched("tide", FILM), Note("Answer now."), answer="Elmford")
    messages = [*exchange(style, "tide", FILM), {"role": "user", "content": "Answer now."}]
    context = renderer.tokenizer.decode(renderer.context(trajectory(*noted.steps[:2])).ids)
    assert context == by_template(renderer, served, style, messages)
    assert "I need more." not in context
    # Where the template drops earlier thoughts, they are trained in a context of their own.
    assert len(renderer.training_sequences(noted)) == (2 if "qwen3" in style else 1)


def test_a_reset_starts_again(renderer):
    again = trajectory(searched("tide", FILM), ContextReset())
    assert renderer.context(again).ids == renderer.context(trajectory()).ids


def test_sampled_ids_stay_and_a_fork_is_inside_the_arguments(renderer):
    start, decode = trajectory(), renderer.tokenizer.decode
    turn = sampled(renderer, start, searched("tide", FILM))
    assert (turn.calls, turn.well_formed) == ((ToolCall.search("tide"),), True)
    parent = renderer.context(start.then(turn))
    assert tuple(parent.ids[n] for n in parent.logprobs) == turn.tokens.ids
    assert turn.tokens.ids != renderer.tokenizer.encode(decode(turn.tokens.ids))

    query = 'the "Iron" {Tide}'
    forked = renderer.with_query(start, turn, query)
    (branch,) = renderer.training_sequences(start.then(forked), train_rewrites=False)
    assert branch.ids[: branch.fork] == parent.ids[: branch.fork]
    assert decode(branch.ids[: branch.fork]).endswith(('{"query": "', "<parameter=query>\n"))
    assert 1 not in branch.mask[branch.fork :]
    assert forked.well_formed
    assert renderer.read(start, Sample(forked.tokens.ids, ())).calls == (ToolCall.search(query),)


def test_parallel_calls_of_a_teacher_become_a_turn_each(renderer):
    calls, found = tuple(map(ToolCall.search, "ab")), (Observation((FILM,)), Observation((POET,)))
    apart = trajectory(searched("a", FILM), replace(searched("b", POET), thought=""))
    together = trajectory(Turn("I need more.", calls, observations=found))
    assert renderer.context(together).ids == renderer.context(apart).ids


HOSTILE = st.lists(
    st.sampled_from(
        [
            "</tool_call>",
            "<tool_call>",
            "</tool_response>",
            "<|im_end|>",
            "<|eot_id|>",
            "</think>",
            "<answer>",
            "</parameter>",
            "<parameter=query>",
            "</function>",
            '"',
            "\\",
            "}}",
            '{"name": "search", "arguments": {}}',
            "\n",
            "é",
            " x",
        ]
    ),
    max_size=5,
).map(lambda parts: f"a{''.join(parts)}z")


@settings(max_examples=25)
@given(HOSTILE)
def test_any_text_stays_text_and_a_servers_parser_agrees(renderer, served, text):
    def controls(shown):
        ids = renderer.context(shown).ids
        return [n for n in ids if renderer.tokenizer.decode([n]) in renderer.tokenizer.markers]

    hostile = replace(trajectory(searched(text, Passage("p", text, text))), question=text)
    assert controls(hostile) == controls(trajectory(searched("a", FILM)))
    ids = renderer.context(trajectory(Turn("Hm.", (ToolCall.search(text),)))).ids
    ids = ids[len(renderer.context(trajectory()).ids) :]
    turn = renderer.read(trajectory(), Sample(tuple(ids), ()))
    assert turn.well_formed
    assert [c.arguments["query"].replace(" ", "") for c in turn.calls] == [text.replace(" ", "")]
    (call,) = served.parse_response(ids, served.response_schema["properties"]["tool_calls"])
    assert ToolCall(call["name"], read_arguments(call["arguments"])) == turn.calls[0]


@pytest.mark.parametrize(
    ("text", "calls", "answer", "well_formed"),
    [
        ("Hm.\n<tool_call>\n{CALL}\n</tool_call><|im_end|>", 1, None, True),
        ("<tool_call>{CALL}</tool_call>\n<tool_call>{CALL}</tool_call><|im_end|>", 2, None, True),
        ("{CALL}<|im_end|>", 1, None, False),
        ("<tool_call>{CALL}</tool_call> and so<|im_end|>", 1, None, False),
        ("<tool_call>{CALL}</tool_call>", 1, None, False),
        ('<tool_call>{"name": "fly", "arguments": {}}</tool_call><|im_end|>', 0, None, False),
        ("So.\n<answer>Oakby</answer><|im_end|>", 0, "Oakby", True),
        ("<search>a</search><|im_end|>", 0, None, False),
    ],
)
def test_what_is_read(untrained_model, tmp_path, text, calls, answer, well_formed):
    renderer = NativeRenderer(styled(untrained_model, "qwen2_5", tmp_path), SPEC)
    text = text.replace("{CALL}", '{"name": "search", "arguments": {"query": "a"}}')
    turn = renderer.read(trajectory(), Sample(renderer.tokenizer.encode(text), ()))
    assert (len(turn.calls), turn.answer, turn.well_formed) == (calls, answer, well_formed)


@pytest.mark.parametrize("style", ["qwen3_5_think", "qwen3_coder"])
def test_what_is_read_in_xml(untrained_model, tmp_path, style):
    renderer = NativeRenderer(styled(untrained_model, style, tmp_path), SPEC)

    def read(text):
        ids = renderer.tokenizer.encode(f"Hm.\n</think>\n\n{text}<|im_end|>")
        return renderer.read(trajectory(), Sample(ids, ()))

    call = "<function=search>\n<parameter=query>\na <b>\nc\n</parameter>\n</function>"
    turn = read(f"<tool_call>\n{call}\n</tool_call>\n" * 2)
    assert (turn.thought, turn.well_formed) == ("Hm.", True)
    assert turn.calls == (ToolCall.search("a <b>\nc"),) * 2
    assert (len(read(call).calls), read(call).well_formed) == (1, False)
    for broken in (call.replace("</parameter>", ""), call.replace("query", "words")):
        turn = read(f"<tool_call>\n{broken}\n</tool_call>")
        assert (turn.calls, turn.well_formed, broken in turn.thought) == ((), False, True)


def test_a_template_with_calls_of_another_kind_is_refused_at_once(untrained_model, tmp_path):
    with pytest.raises(SmartSearchError, match="not as a JSON object or as Qwen's XML"):
        NativeRenderer(styled(untrained_model, "lfm2_2_5_v2", tmp_path), SPEC)
