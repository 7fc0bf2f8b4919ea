"""GRPO with an advantage of your own: python own_credit.py MODEL CORPUS QUESTIONS FOLDER

For `smartsearch rl`, name it in the config: +rl.advantage._target_=own_credit.QueryCredit
"""

import json
import sys
from pathlib import Path

from plugins import HoldsTheAnswer

from judge import Grader, GroupAdvantage, NoveltyRule
from rewriter import GroupBuilder, Replayer
from smartsearch import Question, train
from smartsearch.agent import Agent, Limits, Model, Policy, SearchTool
from smartsearch.records import Group, Turn
from smartsearch.retrieval import open_index


class QueryCredit:
    """GRPO's advantage, with a bonus on each turn whose query was good, and a fine on the bad."""

    def __init__(self, size: float = 0.5) -> None:
        self.size = size

    def __call__(self, group: Group) -> list[list[float]]:
        credit = GroupAdvantage()(group)
        for advantages, member in zip(credit, group.members, strict=True):
            # Notes and context resets are steps too, but only turns get an advantage.
            steps = member.trajectory.steps
            turn_steps = [number for number, step in enumerate(steps) if isinstance(step, Turn)]
            for search, verdict in zip(member.trajectory.rounds, member.verdicts, strict=True):
                turn = turn_steps.index(search.step)
                advantages[turn] += self.size if verdict.good else -self.size
        return credit


def main(model: str, corpus: str, questions: str, folder: str) -> None:
    rows = map(json.loads, Path(questions).read_text(encoding="utf-8").splitlines())
    asked = [Question(row["id"], row["question"], (row["answer"],)) for row in rows]
    settings = train.GrpoSettings(group_size=4, batch_size=4, mini_batch_size=4, epochs=1)
    limits = Limits(response_tokens=1024, turn_tokens=128)

    def rollouts(policy: Policy) -> train.Rollouts:
        """Runs in the trainer's process. Give the replayer a rewriter, and groups get branches."""
        search = SearchTool(open_index(f"{folder}/index", corpus, kind="bm25"), top_k=1)
        grader = Grader(HoldsTheAnswer(), NoveltyRule(max_repeated=0))
        replayer = Replayer(Agent(policy, [search], limits.max_searches), grader, rewriter=None)
        groups = GroupBuilder(replayer, size=settings.group_size, branches=0)
        return train.Rollouts(groups.build, QueryCredit())

    print(train.grpo(Model(model), asked, rollouts, folder, settings, limits).path)


if __name__ == "__main__":
    main(*sys.argv[1:])
