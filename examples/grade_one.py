"""Grades each query of one conversation: python grade_one.py"""

import json

import judge


def searched(query: str, found: str) -> list[dict[str, object]]:
    call = {"function": {"name": "search", "arguments": json.dumps({"query": query})}}
    return [{"role": "assistant", "tool_calls": [call]}, {"role": "tool", "content": found}]


DESIGNER = "The Orvane Lighthouse was designed by Mira Tolland."
MESSAGES: list[dict[str, object]] = [
    {"role": "user", "content": "Where was the designer of the Orvane Lighthouse born?"},
    *searched("Who designed the Orvane Lighthouse?", DESIGNER),
    *searched("Orvane Lighthouse architect", DESIGNER),
    *searched("Where was Mira Tolland born?", "Kettle Moor is a peat bog."),
    {"role": "assistant", "content": "Kettle Moor"},
]

if __name__ == "__main__":
    # For a larger judge: grader=judge.Grader(judge.ModelJudge(smartsearch.llm.endpoint(URL, NAME)))
    score = judge.score(MESSAGES, answers="Port Essel")
    for search, verdict in zip(score.graded.trajectory.rounds, score.graded.verdicts, strict=True):
        status = "good" if verdict.good else "useless" if verdict.novel else "repeated"
        print(f"{status}: {search.query}")
    print(f"reward: {score.reward.total:.1f}")
