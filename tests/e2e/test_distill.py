import json
import shutil

import pytest

from smartsearch.records import Passage
from smartsearch.train import _jobs as jobs

from support import endpoints, riddles
from support.commands import read_json, read_json_lines, refusal, run
from support.searching import write_corpus

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def distilled(careless_model, untrained_model, riddle_settings, tmp_path_factory):
    """The teacher runs out of credit halfway, and the same command is run again."""
    folder = tmp_path_factory.mktemp("distilled")

    def respond(body):
        if len(server.bodies) == 6:
            return endpoints.error(402, "no credit")
        return endpoints.completion(riddles.advise(body["messages"]))

    with endpoints.scripted_server(respond) as server:
        settings = [
            *riddle_settings,
            *server.settings("judge")[1:],
            *(
                "judge=student",
                "judge.teacher=endpoint",
                "judge.concurrency=1",
                "hardware.in_flight=1",
            ),
            *(
                f"run_dir={folder}",
                f"model.path={careless_model}",
                f"distill.model={untrained_model}",
            ),
            *(
                "distill.train_on=policy",
                "distill.test_on=policy",
                "distill.samples=16",
                "distill.test_samples=16",
            ),
            *("distill.train.epochs=120", "distill.train.learning_rate=1e-2"),
            *("distill.train.batch_size=9", "hardware.micro_batch_size=9"),
        ]
        assert "Add credit" in refusal("judge.distill", *settings)
        run("judge.distill", *settings)
    return folder, settings, server.bodies


def test_labelling_resumes_and_never_pays_twice(distilled):
    *_, bodies = distilled
    answered = [json.dumps(body) for number, body in enumerate(bodies, start=1) if number != 6]
    answered = [body for body in answered if "Say OK." not in body]
    assert len(answered) == len(set(answered)) > 6


def test_one_student_learns_to_judge_and_to_rewrite(distilled):
    report = read_json(distilled[0] / "judge/report.json")
    for name in ("student", "student, no gold answer"):
        assert (report["verdicts"][name]["agreement"], report["verdicts"][name]["majority"]) == (
            1,
            0.5,
        )
    assert report["rewrites"]["student"] > 0.6  # The rest are garbled queries that it never saw.
    assert read_json(distilled[0] / "judge/model/judge.json") == report["student"]


def test_the_examples_are_balanced_split_by_question_and_half_blind(distilled, protocol):
    folder = distilled[0] / "judge"
    rows = read_json_lines(folder / "student/training" / jobs.EXAMPLES)
    texts = [protocol.tokenizer.decode(row["input_ids"]) for row in rows]
    verdicts = [text for text in texts if "Was search" in text]
    assert 2 * sum(text.endswith("Yes") for text in verdicts) == len(verdicts)
    assert 2 * sum("Correct answer" in text for text in verdicts) == len(verdicts)
    rewrites = [text for text in texts if "Write a better query" in text]
    assert rewrites
    assert not any("harp" in text or "Correct answer" in text for text in rewrites)
    asked = {}
    for split in ("train", "valid"):
        records = read_json_lines(folder / f"labels/{split}/records.jsonl")
        asked[split] = {row["record"]["trajectory"]["question"] for row in records}
    learned = {q.text for q in riddles.QUESTIONS if any(q.text in text for text in texts)}
    assert asked["valid"]
    assert learned
    assert learned <= asked["train"] - asked["valid"]


def test_the_student_serves_a_stage_with_its_teacher_gone(distilled):
    folder, settings, _ = distilled
    run("stages.dpo", *settings, "agent.temperature=0.05")
    assert read_json(folder / "dpo/funnels.json")["pairs"]["kept"] == 4


def test_the_pipeline_distils_first_and_a_single_stage_says_to(distilled, tmp_path):
    folder, settings, _ = distilled
    copy = shutil.copytree(folder, tmp_path / "run")
    shutil.rmtree(copy / "judge/model")
    assert "Run `smartsearch distill` first" in refusal("stages.sft", *settings, f"run_dir={copy}")
    # No example fits, and with so many attempts no question is hard.
    nothing = ("sft.train.max_tokens=5", "dpo.train.max_tokens=5", "rl.attempts=40")
    message = refusal("stages.pipeline", *settings, f"run_dir={copy}", *nothing)
    assert "No model was trained" in message
    assert "longer than sft.train.max_tokens" in message
    assert (copy / "judge/model/judge.json").exists()


def test_an_encoder_learns_the_verdicts_from_hard_negatives_and_picks_the_rewrite(
    distilled, tmp_path
):
    _, settings, _ = distilled
    settings = [s for s in settings if not s.startswith(("judge.", "run_dir="))]
    near = Passage("near", "Hall", "A long hall with no music stands far behind the tower.")
    settings += [f"data.corpus={write_corpus(tmp_path, [riddles.RIGHT, riddles.WRONG, near])}"]
    settings += [f"run_dir={tmp_path}", "distill.spoiled_rounds=null", "rewriter.candidates=3"]
    settings += ["distill.encoder=cross-encoder/ms-marco-MiniLM-L6-v2"]
    settings += ["distill.encoder_train.epochs=30", "distill.train.epochs=60"]
    run("judge.distill", *settings)
    report, home = read_json(tmp_path / "judge/report.json"), tmp_path / "judge"
    assert report["verdicts"]["student"]["agreement"] == 1
    assert report["rewrites"]["student"] > 0.6
    readings = read_json_lines(home / "encoder/training" / jobs.EXAMPLES)
    by_tower = {(r["passages"][0], r["useful"]) for r in readings if r["context"][:7] == "tower |"}
    assert by_tower == {
        (f"Tower {riddles.RIGHT.text}", True),
        (f"Hall {near.text}", False),
    }
    assert (home / "model/encoder/config.json").exists()
    run("stages.dpo", *settings, "agent.temperature=0.05")
    assert read_json(tmp_path / "dpo/funnels.json")["pairs"]["kept"] == 4
