"""With no endpoint, model or sheet named: the small model, its guided agent, and one command."""

import asyncio
from collections import Counter
from types import SimpleNamespace

import pytest
from msgspec.structs import replace

from judge import GoldJudge, Grader, screen
from smartsearch.agent import GuidedPolicy
from smartsearch.base import NOT_FOUND, NothingToTrainOnError
from smartsearch.data import read_questions
from smartsearch.evaluation import Scoreboard
from smartsearch.llm import SMALL_MODEL
from smartsearch.records import Graded, Question, Trajectory
from smartsearch.runs import Funnel, passed_over
from stages import _build as build
from stages import pipeline, sft
from stages._build import models
from stages._cli.command import open_experiment
from stages._cli.loading import load_config, load_run_config

from support import help_desk
from support.commands import Built
from support.endpoints import completion
from support.records import FILM, GOOD, searched, trajectory

PAINTED = Question("painted", "When was Oak last painted?", (NOT_FOUND,))
SEATS = Question("seats", "How many fit into Oak?", ("It has seats for 28 people.",))


@pytest.fixture
def documents(server, tmp_path):
    server.respond = help_desk.reply
    folder = help_desk.write_documents(tmp_path / "notes")
    return [f"data.corpus={folder}", "data.cut_words=20", "retriever=bm25"]


def test_own_data_takes_the_small_model_only_if_no_other_is_named():
    alone = load_config("pipeline", ["+exp=own_data", "data.corpus=notes"])
    assert (alone.teacher.kind, alone.teacher.model) == ("local", SMALL_MODEL)
    assert (alone.teacher.guided, alone.judge.kind, alone.data.synthesizes) == (True, "gold", True)
    with_sheet = load_config("pipeline", ["+exp=own_data", "data.corpus=notes", "data.train=t.csv"])
    assert (with_sheet.judge.kind, with_sheet.data.synthesizes) == ("teacher", False)
    named = load_config("pipeline", ["+exp=own_data", "teacher.base_url=http://localhost/v1"])
    assert (named.teacher.kind, named.teacher.guided) == ("endpoint", False)
    assert (named.judge.kind, named.dpo.query_groups) == ("teacher", 0)


@pytest.mark.parametrize("is_named", [False, True])
def test_ask_takes_the_small_model_unless_one_is_named(is_named, documents, monkeypatch, tmp_path):
    said, opened = [], []
    monkeypatch.setattr(models, "aside", said.append)
    models._announce_small_model.cache_clear()
    monkeypatch.setattr(
        "smartsearch.agent._model.model_key", opened.append
    )  # It would ask the hub.
    overrides = [*documents, f"run_dir={tmp_path}", *(["model=qwen2.5_3b"] if is_named else [])]
    with open_experiment("ask", load_config("ask", overrides), overrides, "reads") as experiment:
        tested = experiment.agent_to_ask()
    assert opened == ["Qwen/Qwen2.5-3B-Instruct" if is_named else SMALL_MODEL]
    assert isinstance(tested.policy, GuidedPolicy) != is_named
    assert any(SMALL_MODEL in line for line in said) != is_named


def demonstration(overrides, question):
    built = Built(load_config("sft", [*overrides, "judge=gold"]))
    built.prepare_search()
    return asyncio.run(built.teacher({question.id: question}).run(Trajectory.start(question, "t")))


@pytest.mark.parametrize(
    ("written", "searched"),
    [("wall level", "wall level wal_level"), ("WAL_LEVEL setting", "WAL_LEVEL setting")],
)
def test_a_guided_query_keeps_the_questions_identifiers(written, searched):
    async def ask(_request, _read):
        return written

    start = Trajectory.start(Question("q", "What does wal_level control?"), "t")
    turn = asyncio.run(GuidedPolicy(SimpleNamespace(ask=ask)).next_turn(start))
    assert turn.calls[0].arguments["query"] == searched


def test_a_guided_model_answers_or_tries_other_words_and_then_refuses(documents, server):
    overrides = [*documents, *server.settings("teacher"), "teacher.guided=true"]
    found = demonstration(overrides, SEATS)
    assert ([r.query for r in found.rounds], found.answer) == (["Oak seats"], SEATS.answers[0])
    lost = demonstration(overrides, PAINTED)
    # The model repeats its query, so the question itself is the second.
    assert [r.query for r in lost.rounds] == ["Oak seats", PAINTED.text]
    assert (lost.answer, lost.valid_format) == (NOT_FOUND, True)
    assert len(demonstration([*overrides, "agent.max_searches=1"], PAINTED).rounds) == 1


def test_a_guess_after_a_refusal_is_cut_off(documents, server):
    server.respond = lambda _: completion("The passages do not say. It was probably in May.")
    overrides = [*documents, *server.settings("teacher"), "teacher.guided=true"]
    assert demonstration(overrides, PAINTED).answer == NOT_FOUND


def test_the_wordings_teacher_looks_once_and_refuses(documents):
    refused = demonstration([*documents, "teacher=wordings"], PAINTED)
    assert (len(refused.rounds), refused.answer) == (1, NOT_FOUND)


@pytest.mark.parametrize("question", [SEATS, PAINTED])
def test_a_teacher_is_told_how_to_refuse_where_it_may_have_to(documents, server, question):
    demonstration([*documents, *server.settings("teacher")], question)
    instructions = server.bodies[-1]["messages"][0]["content"]
    assert (NOT_FOUND in instructions) == question.is_unanswerable


def test_screening_keeps_the_fruitless_search_of_a_right_refusal(protocol):
    def refusal(name, question, *steps):
        refused = replace(trajectory(*steps, answer=NOT_FOUND, question=question), id=name)
        return asyncio.run(Grader(GoldJudge()).grade(question, refused))

    look = searched("Oak painted", FILM)
    given = [refusal("right", PAINTED, look), refusal("wrong", SEATS, look)]
    screened = screen([*given, refusal("lazy", PAINTED)], protocol)
    assert (list(screened.kept), screened.masked) == (["right"], {})
    assert screened.dropped["lazy"] == "with a refusal before any search"


@pytest.mark.parametrize(("wrong", "refusals_kept"), [(0, 8), (12, 4), (36, 2)])
def test_screening_keeps_refusals_no_more_often_than_answers(protocol, wrong, refusals_kept):
    def shown(name, answer, is_correct):
        steps = replace(trajectory(searched("Oak", FILM), answer=answer), id=name)
        return Graded(steps, is_correct, (GOOD,))

    given = [shown(f"refusal {n}", NOT_FOUND, True) for n in range(8)]
    given += [shown(f"answer {n}", "Elmford", n < 12) for n in range(12 + wrong)]
    funnel = Funnel("sft", "trajectories")
    screened = screen(given, protocol, funnel=funnel)
    assert Counter(name.split()[0] for name in screened.kept) == {
        "answer": 12,
        "refusal": refusals_kept,
    }
    assert (funnel.kept, len(screened.dropped)) == (len(screened.kept), len(given) - funnel.kept)


def test_gold_data_stands_in_only_where_the_teacher_fails(documents, server, tmp_path):
    found = replace(SEATS, gold_passage_ids=("oak.md#0",))
    missed = Question("key", "Where is the key of Oak kept?", ("The porter.",), (), ("oak.md#1",))
    lost = replace(missed, id="lost", gold_passage_ids=("gone.md#0",))
    questions = {question.id: question for question in (found, missed, lost)}
    overrides = [*documents, *server.settings("teacher"), "teacher.guided=true", "judge=gold"]
    overrides += ["teacher.stand_in=true", "retriever.top_k=1", "judge.max_repeated=0"]
    config = load_config("sft", [*overrides, "correctness=f1", f"run_dir={tmp_path / 'run'}"])
    with open_experiment("sft", config) as experiment:
        loaded = experiment.loaded
        build.prepare_search(config, loaded)
        teacher = build.teacher(config, loaded, questions)
        stand_in = build.stand_in_teacher(config, loaded, questions)
        arguments = (teacher, None, experiment.method(), questions.values(), 1, stand_in)
        shown = {each.trajectory.id: each for each in sft.demonstrate(experiment.run, *arguments)}
    outcomes = {name: each.correct for name, each in shown.items()}
    assert outcomes == {"sft/seats/0": True, "sft-stand-in/key/0": True, "sft/lost/0": False}
    assert [r.query for r in shown["sft-stand-in/key/0"].trajectory.rounds] == [missed.text]


@pytest.mark.slow
def test_a_folder_alone_ends_in_scores_and_a_report_although_stages_are_passed_over(
    documents, server, untrained_model, monkeypatch, tmp_path
):
    folder = tmp_path / "run"
    overrides = [
        *("+exp=own_data", *documents, f"model.path={untrained_model}", f"run_dir={folder}"),
        *(f"teacher.base_url={server.url}", "teacher.model=m", "teacher.guided=true"),
        *("agent.turn_tokens=8", "dpo.questions=2"),
        *("agent.response_tokens=400", "eval.response_tokens=400"),
        # No demonstration fits, and the untrained model then makes no pair.
        "sft.train.max_tokens=8",
    ]
    monkeypatch.setattr(pipeline, "STAGES", ("sft", "dpo"))  # RL takes a minute to start.
    with open_experiment("pipeline", load_config("pipeline", overrides), overrides) as experiment:
        with pytest.raises(NothingToTrainOnError, match="No model was trained"):
            pipeline.main(experiment)
        assert experiment.model_before("rl").path == str(untrained_model)
        assert pipeline._trails_teacher(pipeline.held_out(experiment))

    reasons = passed_over(folder)
    assert "longer than sft.train.max_tokens" in reasons["sft"]
    assert "no pairs remain" in reasons["dpo"]
    board = Scoreboard(folder)
    assert board.entries()["teacher"].accuracy == 1
    compared = {(gain.before, gain.after) for gain in board.gains(board.entries())}
    assert {("plain", "base"), ("teacher", "base")} <= compared
    assert "the stage was passed over" in (folder / "report.html").read_text()
    # A later command finds the questions that the run wrote.
    later = Built(load_run_config("evaluate", [f"run_dir={folder}"])).data().splits
    assert set(later.eval) == set(read_questions(folder / "eval.jsonl"))
