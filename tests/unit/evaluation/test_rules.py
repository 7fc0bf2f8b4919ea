"""Sentence answers, refusals, and the one rule that each table is scored by."""

import asyncio
import json

import pytest
from msgspec.structs import replace

from judge import Grader, ModelJudge, RewardRule
from judge._screening import screening_fault
from smartsearch.agent import Agent, ChatPolicy, SearchTool
from smartsearch.base import NOT_FOUND, SmartSearchError
from smartsearch.data import has_sentence_answers
from smartsearch.evaluation import (
    F1Threshold,
    ModelAnswerJudge,
    Scoreboard,
    card_tables,
    evaluate,
    rule_of,
    score_tables,
    sweep_columns,
)
from smartsearch.evaluation._answer_judge import support_of
from smartsearch.evaluation._outcomes import answer_outcome
from smartsearch.evaluation._rules import EXACT_MATCH, judge_rule
from smartsearch.evaluation._summary import Conditions, summarise
from smartsearch.lab import ArmConfig, load_trial, save_trial, show_ablations
from smartsearch.llm import endpoint
from smartsearch.records import Passage, Question
from smartsearch.retrieval import open_index
from stages._cli.loading import load_config
from stages._run_info import save_config

from support import endpoints, handbook
from support.commands import Built, read_json, refusal, run
from support.handbook import QUESTIONS, UNANSWERABLE
from support.records import FILM, POET, QUESTION, searched, trajectory

JUDGED = judge_rule("big", "key")


@pytest.fixture
def judge():
    with endpoints.scripted_server(handbook.judge) as scripted:
        yield scripted


def with_answers(*answers):
    return [Question(str(n), "Why?", (answer,)) for n, answer in enumerate(answers)]


@pytest.mark.parametrize(
    ("answers", "are_sentences"),
    [
        (["It listens on port 9201."], True),
        (["40", "InnoDB", "100 TB", "You can't stop an instance that has a replica"], True),
        (["备份在保险库中保存三十五天之后会被自动删除"], True),
        (["Elmford"] * 9 + ["The Man Who Went Up a Hill and Came Down"], False),
        (["Martin Luther King Jr.", "Acme Tool and Die Inc.", "Born in the U.S.A."], False),
        (["克里斯托弗·诺兰", "中华人民共和国"], False),
        (["Elmford", NOT_FOUND], False),
        ([], False),
    ],
)
def test_which_gold_answers_are_sentences(answers, are_sentences):
    assert has_sentence_answers(with_answers(*answers)) is are_sentences


def test_sentences_are_judged_by_default_and_compared_by_that_rule(server, judge, tmp_path):
    files = handbook.write_files(tmp_path, [*QUESTIONS, UNANSWERABLE])
    settings = [*files, *server.settings("policy"), f"run_dir={tmp_path}", "judge.rounds=false"]
    assert "sentences" in refusal("stages.evaluate", *settings)
    assert not server.bodies

    server.respond = handbook.agent(knows=0)
    run("stages.evaluate", *settings, *judge.settings("judge"), "policy.model=weak")
    server.respond = handbook.agent(knows=5)
    printed = run("stages.evaluate", *settings, *judge.settings("judge"))
    scores = read_json(tmp_path / "metrics.json")["endpoint"]
    expected = {"accuracy": 6 / 7, "em": 1 / 7, "right_refusals": 1, "wrong_refusals": 1 / 6}
    assert {name: scores[name] for name in expected} == pytest.approx(expected)
    assert (scores["supported"], scores["conditions"]["rule"]["name"]) == (1, "the judge m")
    assert all(part in printed for part in ("by the judge m", "+0.714", "better", "unanswerable"))

    printed = run("stages.evaluate", *settings, "correctness=f1")
    assert all(part in printed for part in ("by exact match", "by the judge m", "different rules"))
    assert "answers are sentences" in printed
    assert printed.count(" against ") == 1
    run("stages.report", f"run_dir={tmp_path}")
    page = (tmp_path / "report.html").read_text()
    assert all(f"questions, by {rule}</h2>" in page for rule in ("exact match", "the judge m"))


def test_which_commands_need_a_model_for_sentences(server, tmp_path):
    def rules(command, *overrides):
        built = Built(load_config(command, [*server.settings("judge"), *overrides]))
        return [rule_of(built.answer_judge(scoring=scoring)).title for scoring in (False, True)]

    train = handbook.write_files(tmp_path, split="train")
    assert rules("pipeline", *train) == ["judged correct"] * 2
    assert rules("pipeline", *handbook.write_files(tmp_path)) == ["EM", "judged correct"]
    assert rules("pipeline", "+exp=follow_ups", *train) == ["EM", "EM"]
    assert rules("pipeline", "+exp=follow_ups", "reader=local", *train) == ["EM", "judged correct"]
    assert rules("grade", *train) == ["EM", "EM"]

    # A run that was trained by F1 goes on with it, but only on the same questions.
    folder = f"run_dir={tmp_path}"
    save_config(load_config("pipeline", [*train, folder, "correctness=f1"]))
    assert rules("pipeline", *train, folder)[0] == "judged correct"
    (tmp_path / "sft/model").mkdir(parents=True)
    assert rules("pipeline", *train, folder) == ["EM", "EM"]
    assert rules("evaluate", *train, folder)[1] == "judged correct"
    other = f"data.train={tmp_path / 'eval.jsonl'}"
    assert rules("pipeline", other, folder)[0] == "judged correct"


@pytest.mark.parametrize("by_model", [False, True])
def test_a_refusal_is_right_only_where_there_is_no_answer(server, by_model):
    chat = endpoint(server.url, "m")  # It says Yes to every answer, and No to every search.
    server.respond = lambda body: endpoints.completion("No" if "Was search" in str(body) else "Yes")
    grader = Grader(ModelJudge(chat), answers=ModelAnswerJudge(chat) if by_model else F1Threshold())
    close = Question("close", "What did he say?", ("He said I could not find it anywhere",))
    refusing = "Sorry, I couldn't find it."

    def grade(question, answer):
        done = trajectory(searched("plants", FILM), answer=answer, question=question)
        return asyncio.run(grader.grade(question, done))

    right = grade(UNANSWERABLE, refusing)
    assert screening_fault(right) is screening_fault(right, by_turn=True) is None
    assert RewardRule(needs_evidence=True)(right).total == pytest.approx(1.1)
    assert answer_outcome(UNANSWERABLE, refusing).f1 == 1
    for question, answer in ((UNANSWERABLE, "I could find it."), (close, NOT_FOUND)):
        wrong = grade(question, answer)
        assert screening_fault(wrong) == "with a wrong answer"
        assert RewardRule()(wrong).outcome == answer_outcome(question, answer).f1 == 0
    assert not grade(UNANSWERABLE, None).correct


def test_support_is_judged_on_a_few_of_the_passages(server):
    filler = [Passage(str(n), "", f"Nothing {n}. " * 400) for n in range(50)]
    read = trajectory(searched("q", *filler, POET), answer="She was born in Elmford")
    by_model = ModelAnswerJudge(endpoint(server.url, "m"))

    def support(judge, done):
        return asyncio.run(support_of(judge, done))

    assert support(by_model, read) is True
    assert support(by_model, trajectory(answer="Elmford")) is False
    assert support(by_model, trajectory(searched("q", POET), answer=NOT_FOUND)) is None
    (prompt,) = (body["messages"][-1]["content"] for body in server.bodies)
    assert POET.text in prompt
    assert len(prompt.split()) < 1500
    server.respond = lambda _: endpoints.completion("Perhaps")
    assert support(by_model, read) is None
    answers = ("Elmford", "Oakby", "yes")
    found = [support(F1Threshold(), trajectory(searched("q", POET), answer=a)) for a in answers]
    assert found == [True, False, None]


def save(folder, name, right, rule):
    """Scores eight answers, none of which is an exact match."""
    questions = [replace(QUESTION, id=f"q{n}") for n in range(8)]
    outcomes = [answer_outcome(q, "in a town", n < right) for n, q in enumerate(questions)]
    conditions = Conditions(tested=name, rule=rule)
    scores = replace(summarise(outcomes), questions="same", conditions=conditions)
    Scoreboard(folder).save(name, scores, outcomes)
    return scores


def test_a_question_is_lost_even_where_only_a_part_of_its_evidence_is(tmp_path):
    questions = [Question(f"q{n}", f"Where {n}?", ("Elmford",)) for n in range(4)]
    for name, recalls in {"a": (0, 0.5, 1, 0.5), "b": (0.5, 0, 0.5, 0.5)}.items():
        pairs = zip(questions, recalls, strict=True)
        outcomes = [replace(answer_outcome(q, "", False), handed_recall=r) for q, r in pairs]
        scores = replace(summarise(outcomes), questions="same")
        Scoreboard(tmp_path / name).save("rl", scores, outcomes)
    (table,) = score_tables({name: tmp_path / name for name in "ab"})
    assert [(dispute.won, dispute.lost) for dispute in table.disputes] == [(["q1", "q2"], ["q0"])]


def test_runs_share_a_table_only_under_one_rule(tmp_path):
    rules = {"a": JUDGED, "b": JUDGED, "c": judge_rule("big", "other"), "d": EXACT_MATCH, "e": None}
    for name, rule in rules.items():
        save(tmp_path / name, "rl", 7 if name == "a" else 1, rule)
    judged, namesake, by_words = score_tables({name: tmp_path / name for name in rules})
    assert (list(judged.rows), list(namesake.rows)) == (["a: rl", "b: rl"], ["c: rl"])
    assert judged.scored_by != namesake.scored_by
    assert [gain.verdict for gain in judged.gains] == ["better"]
    (dispute,) = judged.disputes
    assert (len(dispute.won), dispute.lost, dispute.scored_by) == (6, [], "the judge big")
    # Nobody knows by which rule an earlier release found its accuracy.
    assert [scores.accuracy for scores in by_words.rows.values()] == [1 / 8, None]
    assert all(table.note for table in (judged, namesake, by_words))


def test_a_sweep_and_a_card_keep_their_rules_apart(tmp_path):
    jobs = [{"rl": save(tmp_path, "rl", 6, rule)} for rule in (EXACT_MATCH, JUDGED)]
    assert sweep_columns([*jobs, {}]) == {
        "rl EM": [0, None, None],
        "rl, by the judge big": [None, 0.75, None],
        "rl F1": [0, 0, None],
    }
    board = Scoreboard(tmp_path)
    assert len(board.entries()) == 2
    assert not list(board.gains(board.entries()))
    save(tmp_path, "2wiki/rl", 6, EXACT_MATCH)
    tables = card_tables(tmp_path, "rl")
    assert [(t.scored_by, t.columns[2], t.rows[0][2][:5]) for t in tables] == [
        ("the judge big", "judged correct", "0.750"),
        ("exact match", "EM", "0.000"),
    ]


def test_scores_with_no_rule_give_way_to_the_same_with_one(tmp_path):
    save(tmp_path, "rl", 6, None)
    assert "rule" not in json.dumps(read_json(tmp_path / "metrics.json"))
    save(tmp_path, "rl", 6, JUDGED)
    assert list(Scoreboard(tmp_path).entries()) == ["rl"]


def test_the_ladder_is_scored_by_the_runs_rule(server, judge, tmp_path):
    server.respond = handbook.agent(knows=6)
    roles = (*server.settings("policy"), *judge.settings("judge"), "judge.rounds=false")
    files = handbook.write_files(tmp_path, QUESTIONS[:2])
    harness = ("harness=plain", "harness.termination=true", "eval.support=false")
    printed = run("stages.ladder", *files, *roles, *harness, f"run_dir={tmp_path}")
    assert all(part in printed for part in ("by the judge m", "judged correct gained", "1.000 ["))
    assert "Passage:" not in str(judge.bodies)


def test_from_python_sentences_need_a_judge(server, judge, tmp_path):
    server.respond = handbook.agent(knows=3)
    handbook.write_files(tmp_path)
    index = open_index(tmp_path / "index", tmp_path / "corpus.jsonl", kind="bm25")
    agent = Agent(ChatPolicy(endpoint(server.url, "m")), [SearchTool(index)])
    with pytest.raises(SmartSearchError, match="ModelAnswerJudge"):
        evaluate(agent, QUESTIONS)
    by_model = ModelAnswerJudge(endpoint(judge.url, "m"), name="/home/ada/big.gguf")
    scores = evaluate(agent, QUESTIONS, by_model)
    assert (scores.accuracy, scores.rule.name) == (0.5, "the judge big.gguf")
    assert evaluate(agent, QUESTIONS, F1Threshold()).accuracy == 0


def test_ablations_are_compared_by_their_rule(tmp_path):
    arms = {}
    for name, right in (("sft", 8), ("sft_no_process", 0)):
        save(tmp_path / name, "sft", right, JUDGED)
        save_trial(tmp_path / name, ArmConfig("sft", against=("sft_no_process",)))
        arms[name] = {"0": load_trial(tmp_path / name)}
    show_ablations(tmp_path, arms)
    first = read_json(tmp_path / "ablations.json")["comparisons"][0]
    assert (first["arm"], first["gain"]["mean"], first["verdict"]) == ("sft", 1, "better")
    arms["sft"]["0"] = replace(arms["sft"]["0"], rule=EXACT_MATCH)
    with pytest.raises(SmartSearchError, match="exact match and by the judge big"):
        show_ablations(tmp_path, arms)
