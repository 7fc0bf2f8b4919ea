"""Questions with a history: how they are read, split and shown to models."""

import csv
import json

import pytest

from judge._model import JudgePrompt
from judge._student import encoder_context
from rewriter._rewriters import reason_to_discard
from smartsearch import SmartSearchError
from smartsearch.data import Splits, as_row, asked, read_questions, split_by_overlap
from smartsearch.data._questions import carried_passages
from smartsearch.logs import read_logs
from smartsearch.records import Discard, Passage, Question, Trajectory
from smartsearch.train._datasets import export_trajectories

from support.records import FILM, rounds, searched, write_rows

HISTORY = ("What is U2?", "A rock band.")
FORMED = Question("q", "When was it formed?", ("1976",), history=HISTORY)


def chat(*texts):
    return [{"role": ("user", "assistant")[n % 2], "content": t} for n, t in enumerate(texts)]


def dialogue(name, opening, length=3):
    texts = [opening, f"{name} did.", "Under whom?", f"{name}'s boss.", "When?", "In May."]
    return [
        Question(f"{name}{n}", texts[n], (texts[n + 1],), history=tuple(texts[:n]))
        for n in range(0, 2 * length, 2)
    ]


@pytest.mark.parametrize("cell", [None, json.dumps, repr])
@pytest.mark.parametrize(
    "row",
    [
        {"history": list(HISTORY)},
        {"history": [*HISTORY, FORMED.text]},
        {"Chat History": chat(*HISTORY)},
        {"history": [list(HISTORY)]},
        {"history": [["human", HISTORY[0]], ["ai", HISTORY[1]]]},
        {"history": [{"Question": HISTORY[0], "Answer": HISTORY[1]}]},
        {"messages": chat(*HISTORY)},
        {"messages": chat(*HISTORY, FORMED.text, "1976")},
        {
            "question": None,
            "messages": [
                {"role": "system", "content": "Be kind."},
                {"role": "assistant", "content": "Hello!"},
                {"role": "user", "content": [{"type": "text", "text": HISTORY[0]}]},
                {"role": "assistant", "content": "Wait.", "tool_calls": [{"id": "1"}]},
                {"role": "tool", "content": "U2 is a band."},
                *chat(*HISTORY, FORMED.text, "In 1980.")[1:],
            ],
        },
    ],
)
def test_every_form_of_a_history_gives_the_same_question(tmp_path, row, cell):
    row = {"id": "q", "question": FORMED.text, "answer": "1976", **row}
    row = {name: value for name, value in row.items() if value}
    path = write_rows(tmp_path / "q.jsonl", row)
    if cell:
        path = tmp_path / "q.csv"
        with path.open("w", newline="") as file:
            cells = [value if isinstance(value, str) else cell(value) for value in row.values()]
            csv.writer(file).writerows([row, cells])
    assert read_questions(path) == [FORMED]


def test_a_history_is_written_and_read_back_also_as_numpy_prints_it(tmp_path):
    printed = {**as_row(FORMED), "history": "['What is U2?'\n 'A rock band.']"}
    for row in (as_row(FORMED), printed):
        assert read_questions(write_rows(tmp_path / "q.jsonl", row))[0].history == HISTORY
    assert asked(FORMED.text, chat(*HISTORY)).prompt == FORMED.prompt


@pytest.mark.parametrize(
    ("history", "cause"),
    [
        (["Who?"], "odd number"),
        ("User: Who?", "must be a list"),
        ('[{"role": ', "not valid JSON"),
        ([{"role": "narrator", "content": "Hm."}], "narrator"),
        (["Who?", "x" * 100_000], "longer than"),
    ],
    ids=range(5),
)
def test_a_bad_history_is_refused_with_its_line(tmp_path, history, cause):
    row = {"question": "When?", "answer": "1976"}
    with pytest.raises(SmartSearchError, match=f"q.jsonl:2: .*{cause}"):
        read_questions(write_rows(tmp_path / "q.jsonl", row, {**row, "history": history}))


def test_topiocqa_is_read_without_its_unanswerable_turns(tmp_path):
    first = {"Conversation_no": 4, "Turn_no": 1, "Context": [], "Question": "Who is Bo?"}
    second = {
        **first,
        "Turn_no": 2,
        "Context": ["Who is Bo?", "UNANSWERABLE"],
        "Question": "And U2?",
        "Answer": "A band",
        "Additional_answers": [{"Answer": "UNANSWERABLE"}, {"Answer": "A rock band"}],
        "Gold_passage": {"id": "wiki:7", "title": "U2", "text": "U2 are a band."},
    }
    path = write_rows(tmp_path / "q.jsonl", {**first, "Answer": "UNANSWERABLE"}, second)
    (question,) = read_questions(path)
    assert (question.id, question.history) == ("4_2", ("Who is Bo?", "UNANSWERABLE"))
    assert (question.answers, question.gold_passage_ids) == (("A band", "A rock band"), ("wiki:7",))
    assert list(carried_passages(path)) == [Passage("wiki:7", "U2", "U2 are a band.")]


@pytest.mark.parametrize(
    "names",
    [("Rewrite", "Answer", "Passages"), ("Truth_rewrite", "Truth_answer", "Truth_passages")],
)
def test_no_rewrite_of_qrecc_is_read_even_from_its_context(tmp_path, names):
    turns = [
        ("What is U2?", [], ("What is U2?", "A band.", [])),
        ("Who sings?", ["What is U2?", "A band."], ("SECRET 2", "", [])),
        ("Since when?", ["What is U2?", "A band.", "SECRET 2"], ("SECRET 3", "1976", ["p1"])),
    ]
    rows = [
        {"Conversation_no": 1, "Turn_no": n, "Question": text, "Context": context}
        | dict(zip(names, gold, strict=True))
        for n, (text, context, gold) in enumerate(turns, start=1)
    ]
    last, first = read_questions(write_rows(tmp_path / "q.jsonl", *reversed(rows)))
    assert (first.history, last.history) == ((), ("What is U2?", "A band.", "Who sings?", ""))
    assert (last.answers, last.gold_passage_ids) == (("1976",), ("p1",))
    assert "SECRET" not in repr(last)
    with pytest.raises(SmartSearchError, match=r"q\.jsonl:2: .*lacks earlier turns"):
        read_questions(write_rows(tmp_path / "q.jsonl", rows[0], rows[2]))


@pytest.mark.parametrize("seed", range(3))
def test_a_cut_keeps_dialogues_whole_even_if_all_open_alike(seed):
    whole = [q for name in "abcdefghij" for q in dialogue(name, f"Who built {name}?")]
    greeted = [q for name in "klmnopqrst" for q in dialogue(name, "Hi")[1:]]
    for questions in (whole, greeted):
        splits = Splits.cut(questions, None, [], 0.2, None, seed)
        valid, train = ({q.id[0] for q in split} for split in (splits.valid, splits.train))
        assert (len(valid), len(train), valid & train) == (2, 8, set())


def test_a_shared_dialogue_is_overlap_and_shared_words_are_not():
    ours, other = dialogue("a", "Who built it?"), dialogue("b", "Who built it?")
    for held_out in ours:
        assert split_by_overlap(ours, [held_out], by_dialogue=True) == ([], ours)
    assert Splits(other, ours[:1], ours[1:]).overlapping == []
    assert Splits(ours[:1], other, ours[1:]).overlapping == ours[:1]


def test_a_logged_question_is_known_by_its_dialogue():
    trained, scored = dialogue("a", "Who built it?"), dialogue("b", "Who sold it?")
    splits = Splits(trained, [], scored[:2])
    assert [splits.holds_out(q) for q in (trained[1], scored[1], scored[2])] == [False, True, True]
    asked_later = Question("log", "Who sold it?", history=HISTORY)
    assert splits.holds_out(asked_later)
    assert splits.with_gold(asked_later) == Question(
        "log", "Who sold it?", ("b did.",), history=HISTORY
    )
    assert splits.with_gold(Question("log", "Under whom?")).answers == ()


def test_the_judge_reads_the_history_and_drops_its_oldest_turns_to_fit():
    def shown(limit):
        prompt = JudgePrompt("", limit, lambda messages: len(messages[1]["content"]))
        history = ("Old?", "x" * 500, *HISTORY)
        return prompt.to_judge(FORMED.text, rounds(searched("u2", FILM)), (), history)[1]["content"]

    recent = "Earlier question: What is U2?\nEarlier answer: A rock band.\nQuestion: When was"
    assert shown(2000).startswith("Earlier question: Old?")
    assert shown(500).startswith(recent)
    context = encoder_context(FORMED, rounds(searched("u2")))
    assert context == "u2 | When was it formed? | A rock band. | What is U2?"


def test_a_rewrite_may_use_what_the_history_says():
    bad = rounds(searched("formed"))
    for history, fault in ((HISTORY, None), ((), Discard.LEAKED)):
        question = Question("q", "Who?", ("U2",), history=history)
        assert reason_to_discard("singer of U2", question, bad, seen_names=True) == fault


def test_exported_data_and_our_own_records_keep_the_history(tmp_path):
    trajectory = Trajectory.start(FORMED, "sft").then(searched("u2", FILM))
    path, _ = export_trajectories(tmp_path, "openai", [(trajectory, ())])
    assert json.loads(path.read_text())["messages"][1]["content"] == FORMED.prompt
    stored = {"id": "t", "question_id": "q", "question": FORMED.text, "history": HISTORY}
    (trace,) = read_logs({"record": stored}).traces
    assert trace.question.prompt == trace.trajectory.prompt == FORMED.prompt


def test_a_logs_earlier_turns_are_the_history_of_a_later_question():
    greeting = {"role": "assistant", "content": "Hello!"}
    row = {"messages": [greeting, *chat(*HISTORY, FORMED.text, "1976")]}
    _, first, second = read_logs(row).traces
    assert first.question == read_logs({"messages": chat(*HISTORY)}).traces[0].question
    traced = {"input": chat(*HISTORY, FORMED.text), "output": "1976", "observations": []}
    for trace in (second, *read_logs(traced).traces):
        assert trace.question.prompt == trace.trajectory.prompt == FORMED.prompt
