"""`evaluate` and `read_questions`, as a user's program calls them."""

import asyncio
import runpy
from pathlib import Path

import pytest

import judge
from smartsearch import Hit, OutageError, Passage, Question, SmartSearchError
from smartsearch.agent import Agent, Limits, Model, SearchTool
from smartsearch.data import read_questions
from smartsearch.evaluation import Scores, evaluate
from smartsearch.records import ToolCall, Turn

from support.records import write_rows

EXAMPLES = Path(__file__).parents[3] / "examples"
QUESTIONS = [
    Question("b", "What does Ann play?", ("harp",), gold_titles=("Ann",)),
    Question("a", "What does Bo play?", ("tuba",), gold_titles=("Bo",)),
]


class Shelf:
    async def search(self, query, k):
        return [Hit(Passage("1", "Ann", "Ann plays the harp."), 1.0)]


class Harpist:
    """Makes the same search twice, and always answers "harp"."""

    def __init__(self, outages=0):
        self.outages = outages
        self.answers = 0

    async def next_turn(self, trajectory):
        if self.outages:
            self.outages -= 1
            raise OutageError("The server is down.")
        if len(trajectory.rounds) < 2:
            return Turn("Look.", (ToolCall.search("Ann"),))
        self.answers += 1
        return Turn("Done.", answer="harp")


class Approving:
    async def assess(self, question, rounds):
        return judge.Assessment(useful=True, probability=1.0)


class Keyed:
    def __init__(self, policy, cache_key):
        self.run = agent(policy).run
        self.cache_key = cache_key


def agent(policy=None):
    return Agent(policy or Harpist(), [SearchTool(Shelf())])


def test_it_scores_answers_and_neither_prints_nor_writes(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    scores = evaluate(agent(), iter(QUESTIONS))
    assert isinstance(scores, Scores)
    assert (scores.n, scores.em, scores.accuracy, scores.searches) == (2, 0.5, 0.5, 2)
    assert (scores.coverage, scores.blame) == (0.5, {"retriever": 1})
    assert scores.good_query_rate is scores.repeat_rate is scores.perfect_rate is None
    assert capfd.readouterr() == ("", "")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("stores", [False, True])
def test_a_grader_judges_the_queries_inside_a_running_loop(stores, tmp_path):
    async def notebook_cell():
        return evaluate(agent(), QUESTIONS, judge.Grader(Approving()), tmp_path if stores else None)

    scores = asyncio.run(notebook_cell())
    assert (scores.good_query_rate, scores.repeat_rate, scores.unjudged) == (0.5, 0.5, 0)
    assert (tmp_path / "eval/agent/records.jsonl").exists() == stores


@pytest.mark.parametrize(
    ("keys", "answers"), [((None, None), 4), (("v1", "v1"), 2), (("v1", "v2"), 4)]
)
def test_stored_answers_are_reused_only_under_the_same_cache_key(keys, answers, tmp_path):
    policy = Harpist()
    for key in keys:
        tested = Keyed(policy, key) if key else agent(policy)
        assert evaluate(tested, QUESTIONS, folder=str(tmp_path / "new")).em == 0.5
    assert policy.answers == answers


def test_a_local_models_answers_are_reused_until_a_part_changes(untrained_model, tmp_path, caplog):
    def logged(turn_tokens):
        caplog.clear()
        policy = Model(untrained_model).policy(Limits(turn_tokens=turn_tokens))
        with caplog.at_level("INFO", "smartsearch"):
            evaluate(Agent(policy, []), QUESTIONS, folder=tmp_path)
        return caplog.text

    first = logged(4)
    assert "already done" not in first
    assert "break the smartsearch protocol's format" in first
    assert "eval/agent: already done" in logged(4)
    assert "already done" not in logged(5)


def test_a_part_with_no_key_is_named(tmp_path, caplog):
    evaluate(agent(), QUESTIONS, folder=tmp_path)
    assert "Harpist has no cache_key" in caplog.text


def test_an_outage_is_retried_and_is_no_wrong_answer():
    assert evaluate(agent(Harpist(outages=1)), QUESTIONS[:1]).em == 1


@pytest.mark.parametrize(
    ("questions", "message"),
    [
        ([], "no questions"),
        (QUESTIONS * 2, "Two questions have the id 'b'"),
        ([Question("q", "Why?")], "needs a gold answer"),
        ("dev.jsonl", "read_questions"),
    ],
)
def test_questions_that_cannot_be_scored_are_refused(questions, message):
    with pytest.raises(SmartSearchError, match=message):
        evaluate(agent(), questions)


def test_the_reader_takes_plain_column_names(tmp_path):
    path = tmp_path / "fragen.csv"
    path.write_text("Frage,Antwort\nWer?,Ann\n")
    columns = {"question": "Frage", "answer": "Antwort"}
    assert read_questions(str(path), columns) == [Question("fragen-1", "Wer?", ("Ann",))]
    with pytest.raises(SmartSearchError, match="'Frage' is no column of a question"):
        read_questions(path, {"Frage": "question"})


def test_the_example(tmp_path, capsys):
    row = {"question": "Who designed the Orvane Lighthouse?", "answer": "Mira Tolland"}
    questions = write_rows(tmp_path / "questions.jsonl", row)
    main = runpy.run_path(str(EXAMPLES / "evaluate_agent.py"))["main"]
    main(str(questions), str(EXAMPLES / "corpus.jsonl"))
    assert capsys.readouterr().out.startswith("1 questions: EM ")
