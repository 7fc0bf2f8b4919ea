import asyncio
import re
from pathlib import Path

import pytest

import judge
from smartsearch.base import SmartSearchError
from smartsearch.llm import endpoint
from smartsearch.records import Group

from support import logs
from support.endpoints import completion
from support.records import GOOD, REPEATED, USELESS, graded


@pytest.mark.parametrize("log", [logs.chat()["messages"], logs.smartsearch(), logs.search_r1()])
def test_any_form_gets_the_same_score_with_or_without_a_loop(log, server):
    server.respond = lambda body: completion("No" if "poet born" in str(body) else "Yes")
    grader = judge.Grader(judge.ModelJudge(endpoint(server.url, "m")))

    async def in_a_loop():
        arguments = (log, ["Elmford"], "Where?", grader)
        return judge.score(*arguments), await judge.score_async(*arguments)

    for score in (*asyncio.run(in_a_loop()), judge.score(log, "Elmford", "Where?", grader)):
        assert [(v.novel, v.good) for v in score.graded.verdicts] == [(1, 1), (0, 0), (1, 0)]
        assert score.reward.total == pytest.approx(0.9)


@pytest.mark.parametrize(
    "log", ["", "<search>never closed", [{"role": "assistant", "content": ""}]]
)
def test_what_cannot_be_read_earns_nothing(log):
    assert judge.score(log, "Elmford").reward.total == 0


class Agreeable:
    async def assess(self, question, rounds):
        return judge.Assessment(True, 1.0)


def novelty(log, **names):
    score = judge.score(log, "Elmford", grader=judge.Grader(Agreeable()), **names)
    return [verdict.novel for verdict in score.graded.verdicts]


@pytest.mark.parametrize(
    ("tool", "argument"), [("wiki", "query"), ("searchDocs", "keywords"), ("kb_lookup", "q")]
)
def test_a_search_tool_of_another_name_is_judged(tool, argument):
    messages = logs.chat(tool, argument)["messages"]
    as_text = "".join(
        f'<tool_call>{{"name": "{tool}", "arguments": {{"{argument}": "{query}"}}}}</tool_call>'
        f"<tool_response>{passage.text}</tool_response>"
        for query, passage in logs.SEARCHES
    )
    assert novelty(messages) == novelty(as_text + "Elmford") == [True, False, True]


def test_a_tool_that_may_be_a_search_must_be_named():
    messages = logs.chat("wiki", "topic")["messages"]
    with pytest.raises(SmartSearchError, match=r"'wiki'.*tool_names"):
        novelty(messages)
    assert novelty(messages, tool_names=["wiki"]) == [True, False, True]
    assert novelty(messages, tool_names=["search"]) == []
    calculated = logs.chat("calculator", "expression", logs.SEARCHES[:1])["messages"]
    calculated[3]["content"] = "4"
    assert novelty(calculated) == []


def test_a_botched_call_does_not_stop_a_trainer():
    reply = "<tool_response>That could not be read, so try again.</tool_response>"
    assert novelty(f"<tool_call>{{oops</tool_call>{reply}Elmford") == []


def test_what_is_no_conversation_is_refused():
    with pytest.raises(SmartSearchError, match="role"):
        judge.score([{"speaker": "gpt", "said": "Elmford"}])


def test_the_manuals_reward_for_verl_runs():
    manual = (Path(__file__).parents[3] / "docs/extending.md").read_text()
    exec(re.findall(r"(?s)```python\n(.*?)```", manual)[-1], found := {})
    given = {"ground_truth": {"target": ["Elmford"]}, "extra_info": {"question": "Where?"}}
    assert found["compute_score"](data_source="d", solution_str=logs.search_r1(), **given) >= 0.8


def test_our_advantage_is_verls():
    import numpy
    import torch
    from verl.trainer.ppo.core_algos import compute_grpo_outcome_advantage

    members = (graded(True, GOOD), graded(True, GOOD, REPEATED), graded(False, USELESS))
    group = Group(1, members, tuple(map(judge.RewardRule(), members)), ())
    totals = torch.tensor([[reward.total] for reward in group.rewards])
    theirs, _ = compute_grpo_outcome_advantage(totals, torch.ones(3, 1), numpy.zeros(3))
    expected = [[value] * turns for (value,), turns in zip(theirs.tolist(), (2, 3, 2), strict=True)]
    assert judge.GroupAdvantage()(group) == [pytest.approx(row, abs=1e-5) for row in expected]
