import bz2
import csv
import gzip
import json
import lzma

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from smartsearch.logs import _transcripts as transcripts
from smartsearch.logs import read_logs
from smartsearch.records import Graded
from smartsearch.runs._record_file import RecordFile

from support import logs, riddles
from support.commands import read_json, read_json_lines, refusal, run
from support.endpoints import completion
from support.records import FILM, PILOT, POET, QUESTION, searched, trajectory, write_rows

OURS = trajectory(*(searched(*search) for search in logs.SEARCHES), answer="Elmford")
ROWS = {
    "chat": logs.chat(),
    "smartsearch": {"question": QUESTION.text, "output": logs.smartsearch()},
    "search-r1": {"text": logs.SEARCH_R1_PROMPT + logs.search_r1()},
    "search-r1 with roles": {
        "text": f"<|im_start|>user\n{logs.SEARCH_R1_PROMPT}<|im_end|>\n"
        f"<|im_start|>assistant\n{logs.search_r1()}"
    },
    "search-r1 in Llama's template": {
        "text": f"<|start_header_id|>user<|end_header_id|>\n\n{logs.SEARCH_R1_PROMPT}<|eot_id|>"
        f"<|start_header_id|>assistant<|end_header_id|>\n\n{logs.search_r1()}<|eot_id|>"
    },
    "a styled answer": {
        "question": QUESTION.text,
        "output": logs.smartsearch().replace("{Elmford}", "{\\text{Elmford}}"),
    },
    "tags in messages": {
        "messages": [
            {"role": "user", "content": logs.SEARCH_R1_PROMPT},
            {"role": "assistant", "content": logs.search_r1()},
        ]
    },
    "ours": msgspec.to_builtins(OURS),
}


def read(path):
    found = read_logs(path)
    return found.traces, found.malformed


def content(logged):
    searches = [(r.query, [passage.contents for passage in r.passages]) for r in logged.rounds]
    return searches, logged.answer, logged.valid_format


@pytest.mark.parametrize("form", ROWS)
def test_every_form_gives_the_same_trajectory(form, tmp_path):
    (trace,), _ = read(write_rows(tmp_path / "log.jsonl", ROWS[form]))
    assert content(trace.trajectory) == content(OURS)
    assert trace.question.text == QUESTION.text


@pytest.mark.parametrize(
    ("text", "count"), [(logs.search_r1(), 1), (f"{repr(logs.smartsearch())[1:-1]}\n\n" * 2, 2)]
)
def test_text_files_hold_one_transcript_or_an_escaped_one_a_line(text, count, tmp_path):
    (tmp_path / "log.txt").write_text(text)
    traces, _ = read(tmp_path / "log.txt")
    assert [content(trace.trajectory) for trace in traces] == [content(OURS)] * count


def test_a_run_folder_is_read_whole(tmp_path):
    (tmp_path / "dpo").mkdir()
    RecordFile(tmp_path / "dpo/records.jsonl", list[Graded]).append(
        "a", [Graded(OURS, True, ())] * 2
    )
    assert [trace.trajectory.id for trace in read(tmp_path)[0]] == ["t", "t#2"]


def asked(name, **fields):
    return logs.chat(searches=[(name, FILM)]) | fields


def first_queries(found):
    return [trace.trajectory.rounds[0].query for trace in found.traces]


def test_a_folder_gives_all_its_logs_and_names_the_rest(tmp_path):
    for name in ("a.jsonl", "a.jsonl.1", "b.jsonl-20250131", "c.log", "a.jsonl.bak", ".d.jsonl"):
        write_rows(tmp_path / name, asked(name))
    (tmp_path / "a.jsonl.10.gz").write_bytes(gzip.compress(json.dumps(asked("packed")).encode()))
    with (tmp_path / "e.csv").open("w", newline="") as file:
        csv.writer(file).writerows([["messages"], [json.dumps(asked("table")["messages"])]])
    (tmp_path / "f.jsonl.gz").write_text("not packed")
    (tmp_path / "latest.jsonl").symlink_to("a.jsonl")
    (own := tmp_path / "run").mkdir()
    write_rows(own / "run.json", {"format": 1})
    write_rows(own / "corpus.jsonl", {"text": "A passage."})
    write_rows(own / "served.jsonl", asked("served"))
    RecordFile(own / "records.jsonl", Graded).append("a", Graded(OURS, True, ()))

    found = read_logs(tmp_path)
    assert first_queries(found) == [
        *("packed", "a.jsonl.1", "a.jsonl", "b.jsonl-20250131", "c.log", "table"),
        *(logs.SEARCHES[0][0], "served"),
    ]
    assert [trace.trajectory.id for trace in found.traces[1:3]] == ["a.jsonl.1:1", "a:1"]
    others = (".d.jsonl", "a.jsonl.bak", "latest.jsonl", "run/corpus.jsonl", "run/run.json")
    assert found.left_out == [str(tmp_path / name) for name in others]
    assert found.broken_files == [str(tmp_path / "f.jsonl.gz")]


def test_a_table_may_be_rotated_and_packed_in_any_usual_way(tmp_path):
    cell = json.dumps(logs.chat()["messages"]).replace('"', '""')
    for name, module in (("a.csv.1.gz", gzip), ("a.csv.2.bz2", bz2), ("a.csv.3.xz", lzma)):
        (tmp_path / name).write_bytes(module.compress(f'messages\n"{cell}"\n'.encode()))
    assert [content(trace.trajectory) for trace in read(tmp_path)[0]] == [content(OURS)] * 3


def test_a_conversation_that_spans_a_rotation_counts_once(tmp_path):
    messages = logs.chat()["messages"]
    for name, length in (("log.jsonl.2", 4), ("log.jsonl.1", 6), ("log.jsonl", None)):
        write_rows(tmp_path / name, {"messages": messages[:length]})
    assert [content(trace.trajectory) for trace in read(tmp_path)[0]] == [content(OURS)]


@pytest.mark.parametrize("has_prompt", [False, True])
@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("\nuser\n<information>", "</information>\nassistant\n"),
        ("user\n\n<result>", "</result>assistant\n\n"),
        ("\nuser\n<tool_response>\n", "\n</tool_response>\nassistant\n"),
        ("\ntool\n<tool_response><information>", "</information></tool_response>\nassistant\n"),
        (
            "<|im_end|>\n<|im_start|>user\n<information>",
            "</information><|im_end|>\n<|im_start|>assistant\n",
        ),
    ],
)
def test_verls_dump_may_have_roles_between_the_tags(before, after, has_prompt):
    prompt = f"system\nBe brief.\nuser\n{logs.SEARCH_R1_PROMPT}assistant\n"
    output = logs.search_r1().replace("\n\n<information>", before)
    output = output.replace("</information>\n\n", after)
    row = {"text": prompt + output} if has_prompt else {"input": prompt, "output": output}
    (trace,) = read_logs(row).traces
    assert (trace.question.text, content(trace.trajectory)) == (QUESTION.text, content(OURS))
    assert [search.thought for search in trace.trajectory.rounds] == ["hm"] * 3


def test_a_trainers_notice_is_not_taken_for_the_prompt():
    notice = "Let me see.\nuser\nThat was no action.\nassistant\n"
    row = {"input": "user\nWho?\nassistant\n", "output": notice + logs.search_r1()}
    (trace,) = read_logs(row).traces
    assert (trace.question.text, content(trace.trajectory)) == ("Who?", content(OURS))


def test_a_list_of_queries_is_a_round_each_and_labels_follow_their_step(tmp_path):
    row = logs.chat(argument="query_list", searches=[(["a", "b"], FILM)])
    results = [
        [{"document": {"id": "1", "contents": p.contents}, "score": 1}] for p in (FILM, POET)
    ]
    row["messages"][3]["content"] = json.dumps({"result": results})
    row |= {"step_labels": {"2": 0, "4": 1}, "ground_truth": {"target": ["Elmford"]}}
    (trace,), _ = read(write_rows(tmp_path / "log.jsonl", row))
    assert content(trace.trajectory)[0] == [("a", [FILM.contents]), ("b", [POET.contents])]
    assert trace.labelled == {"needed": {0: False, 1: True}}
    assert trace.question.answers == ("Elmford",)


def test_a_botched_call_does_not_cost_the_trajectory(tmp_path):
    row = logs.chat()
    row["messages"][2]["tool_calls"][0]["function"]["arguments"] = '{"query": "a'
    row["messages"][3]["content"] = '{"error": "bad arguments"}'
    (trace,), _ = read(write_rows(tmp_path / "log.jsonl", row))
    assert content(trace.trajectory)[0] == content(OURS)[0][1:]
    assert trace.trajectory.turns[0].observations[0].refused


def test_a_question_under_an_unknown_role_is_not_lost_in_silence():
    row = logs.chat()
    row["messages"][1]["role"] = "customer"
    (fault,) = read_logs(row).malformed
    assert "unknown role 'customer'" in fault
    assert read_logs(row | {"question": "Who?"}).traces[0].question.text == "Who?"
    row["messages"].insert(1, {"role": " User ", "content": "Where?"})
    assert read_logs(row).traces[0].question.text == "Where?"


def test_tags_inside_results_stay_text():
    passage = "x <search>b</search> <answer>c</answer>"
    text = f"<search>a</search><result>{passage}</result><answer>d</answer>"
    first, last = transcripts.read_transcript(text, [])
    assert (first.observations[0].passages[0].text, last.answer) == (passage, "d")


@given(
    st.lists(
        st.sampled_from(
            [f"<{s}{n}>" for s in ("", "/") for n in ("search", "result", "answer")] + ["x", " "]
        )
    )
)
def test_any_tag_soup_is_read_or_refused(pieces):
    try:
        turns = transcripts.read_transcript("".join(pieces), [])
    except ValueError:
        return
    assert all(len(turn.calls) == len(turn.observations) == 1 for turn in turns[:-1])


def test_grading_reports_malformed_entries_and_grades_the_rest(tmp_path):
    missed = logs.chat("lookup", "text", [*logs.SEARCHES, ("tallest mountain of Peru", PILOT)])
    path = write_rows(
        tmp_path / "log.jsonl", {"output": "<search>a</search><result>cut"}, missed, {"x": 1}
    )
    path.write_text(path.read_text() + '{"torn\n')
    settings = (f"traces={path}", f"run_dir={tmp_path}", "query_arguments=[text]")
    assert "tool_names=" in refusal("judge.grade", *settings)
    assert "log.jsonl:1: a <result> is never closed" in run(
        "judge.grade", *settings, "tool_names=[lookup]"
    )
    rows = read_json_lines(tmp_path / "verdicts.jsonl")
    assert [(row["novel"], row["useful"], row["status"]) for row in rows] == [
        (True, True, "good"),
        (False, False, "repeated"),
        (True, True, "good"),
        (True, False, "unanswered"),
    ]
    summary = read_json(tmp_path / "summary.json")
    assert (summary["repeated"], summary["unanswered"], len(summary["malformed"])) == (1, 1, 3)


def test_logged_questions_get_their_hops_from_the_data(riddle_settings, tmp_path):
    steps = (searched("tower", riddles.RIGHT), searched("garden", riddles.WRONG))
    path = write_rows(
        tmp_path / "log.jsonl",
        msgspec.to_builtins(trajectory(*steps, question=riddles.QUESTIONS[0])),
    )
    run("judge.grade", *riddle_settings, "judge=evidence", f"traces={path}", f"run_dir={tmp_path}")
    summary = read_json(tmp_path / "summary.json")
    assert (summary["good"], summary["needless"]) == (1, 1)


@pytest.mark.slow
def test_sft_trains_on_logs_alone(server, untrained_model, tmp_path):
    clean, gold = logs.chat(searches=logs.SEARCHES[::2]), {"golden_answers": ["Elmford"]}
    path = write_rows(tmp_path / "log.jsonl", clean | gold, logs.chat() | gold, clean)
    run(
        "stages.sft",
        f"traces={path}",
        *server.settings("judge"),
        f"model.path={untrained_model}",
        f"run_dir={tmp_path}",
    )
    assert read_json(tmp_path / "sft/funnels.json")["teacher trajectories"] == {
        "in": 3,
        "kept": 2,
        "dropped": {"with no question or gold answer in the log": 1},
    }
    assert list(read_json(tmp_path / "sft/decisions.json")["masked"].values()) == [[1]]
    assert (tmp_path / "sft/model/model.safetensors").exists()


def test_a_reader_of_your_own_goes_before_ours(tmp_path):
    def read_ours_in_an_envelope(row):
        return read_logs(row["payload"]["log"]).traces if "payload" in row else None

    path = write_rows(
        tmp_path / "log.jsonl", {"payload": {"log": logs.chat()}}, logs.chat(), {"payload": {}}
    )
    found = read_logs(path, readers=[read_ours_in_an_envelope])
    assert [content(trace.trajectory) for trace in found.traces] == [content(OURS)] * 2
    assert [fault.partition(": ")[0] for fault in found.malformed] == [f"{path}:3"]


@pytest.mark.slow
def test_logs_with_no_gold_answers_need_a_judge_of_answers(server, untrained_model, tmp_path):
    guess = logs.chat(searches=logs.SEARCHES[:1])
    path = write_rows(tmp_path / "log.jsonl", logs.chat(searches=logs.SEARCHES[::2]), guess)
    settings = (
        f"traces={path}",
        *server.settings("judge"),
        f"model.path={untrained_model}",
        f"run_dir={tmp_path}",
    )
    assert "correctness=judge" in refusal("stages.sft", *settings)

    def respond(body):
        asked = body["messages"][-1]["content"]
        return completion("No" if asked.endswith("pass?") and POET.text not in asked else "Yes")

    server.respond = respond
    run("stages.sft", *settings, "correctness=judge")
    assert read_json(tmp_path / "sft/funnels.json")["teacher trajectories"]["dropped"] == {
        "with a wrong answer": 1
    }
