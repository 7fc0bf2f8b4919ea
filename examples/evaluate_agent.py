"""Scores an agent on a file of questions: python evaluate_agent.py QUESTIONS CORPUS"""

import sys
from tempfile import TemporaryDirectory

from smartsearch import Trajectory
from smartsearch.agent import Agent, SearchTool
from smartsearch.data import read_questions
from smartsearch.evaluation import evaluate
from smartsearch.records import ToolCall, Turn
from smartsearch.retrieval import open_index


class FirstTitle:
    """A policy that searches for the question, and answers with the first result's title.

    For a real one, use `Model(NAME).policy()` or `ChatPolicy(endpoint(URL, NAME))`.
    """

    async def next_turn(self, trajectory: Trajectory) -> Turn:
        if not trajectory.rounds:
            return Turn("I will look it up.", (ToolCall.search(trajectory.question),))
        found = trajectory.shown
        return Turn("I have it.", answer=found[0].title if found else "unknown")


def main(questions_file: str, corpus: str) -> None:
    # For other column names: read_questions(questions_file, columns={"question": "Frage"})
    questions = read_questions(questions_file)
    with TemporaryDirectory() as folder:
        search = SearchTool(open_index(f"{folder}/index", corpus, kind="bm25"), top_k=3)
        # To grade the queries too: grader=judge.Grader(judge.ReaderJudge())
        scores = evaluate(Agent(FirstTitle(), [search]), questions)
    print(f"{scores.n} questions: EM {scores.em:.2f}, F1 {scores.f1:.2f}")
    if scores.coverage is not None:
        print(f"share of the gold passages that were shown: {scores.coverage:.2f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
