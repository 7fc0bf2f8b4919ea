"""Groups and pairs on the page: the trainer's numbers, and reasons that add up to them."""

import asyncio
import random
import re

import pytest
from msgspec.structs import replace

import reporting
from judge import GoldJudge, Grader, GroupAdvantage, InformationGain, RewardRule, VerdictAdvantage
from reporting._advantages import explain_advantages
from reporting._pairs import PairCases
from reporting._views import Describer
from rewriter._query_groups import QueryGroups, query_advantages
from smartsearch.agent import Agent, Handover, Searcher, SearcherSettings, SearchTool
from smartsearch.records import Aspect, Group, Question, Repair, Repaired, ToolCall, Turn
from smartsearch.retrieval import open_index
from smartsearch.runs import RecordFile
from smartsearch.train import GROUPS

from support.pages import check_groups, check_widths
from support.records import (
    FILM,
    GOOD,
    PILOT,
    POET,
    QUESTION,
    REPEATED,
    USELESS,
    graded,
    write_rows,
)

NEEDLESS = replace(USELESS, needed=Aspect(False))
UNANSWERED = replace(USELESS, needed=Aspect(True), answered=Aspect(False))


def settings(**changes):
    usual = {
        "load_model": None,
        "dpo_query_groups": False,
        "dpo_rewrites": True,
        "rank_by_queries": True,
        "at_fork": True,
        "dpo_max_tokens": 1000,
        "train_rewrites": True,
        "by_information_gain": False,
        "reward": RewardRule(),
    }
    return reporting.TrainingSettings(**usual | changes)


def rollout(name, correct, *verdicts, parent=None, fork=None):
    done = graded(correct, *verdicts)
    return replace(done, trajectory=replace(done.trajectory, id=name, parent_id=parent, fork=fork))


def group_of(members, rule):
    group = Group(1, tuple(members), tuple(map(RewardRule(), members)), ())
    return with_advantages(group, rule)


def with_advantages(group, rule):
    return replace(group, advantages=tuple(map(tuple, rule(group))))


def random_members(chance):
    def verdicts():
        kinds = chance.choices([GOOD, USELESS, REPEATED], k=chance.randint(0, 3))
        return [replace(verdict, probability=chance.random()) for verdict in kinds]

    members = []
    for name in "abc":
        own = verdicts()
        members.append(rollout(name, chance.random() < 0.5, *own))
        for fork in chance.sample(range(len(own) + 1), chance.randint(0, min(2, len(own) + 1))):
            branch = [*own[:fork], *verdicts()]
            is_right = chance.random() < 0.7
            members.append(rollout(f"{name}{fork}", is_right, *branch, parent=name, fork=fork))
    return members


class Likelier:
    async def answer_logprob(self, prefix, answer):
        return random.Random(f"{prefix.id} {len(prefix.steps)}").random()


def by_gain(group):
    return asyncio.run(InformationGain(Likelier(), {QUESTION.id: QUESTION})(group))


def worked_out(reason):
    """The advantage that a reader gets by following a reason."""
    if "is trained there" in reason:
        return None
    terms, _, bonus = reason.partition("As a good repair")
    total = sum(map(float, re.findall(r"[+-]\d\.\d\d", terms)))
    if "divided by" in terms:
        total /= float(re.search(r"divided by (\d\.\d\d)", terms)[1])
    if "held at 0" in terms or "raised to 0" in terms:
        total = 0
    return total + sum(map(float, re.findall(r"\+\d\.\d\d", bonus)))


@pytest.mark.parametrize(
    "rule",
    [
        VerdictAdvantage(),
        VerdictAdvantage(likelihood=0.3),
        VerdictAdvantage(likelihood=0.5, credit=RewardRule(continuous=True).credit),
        GroupAdvantage(),
        by_gain,
    ],
)
def test_each_reason_adds_up_to_the_trainers_advantage(rule):
    chance = random.Random(0)
    for _ in range(60):
        group = group_of(random_members(chance), rule)
        explanation = explain_advantages(group, by_information_gain=rule is by_gain)
        # A small deviation, rounded to two places, moves the quotient further.
        tolerance = {"abs": 0.2} if isinstance(rule, GroupAdvantage) else {"abs": 0.0151}
        for member, turns in enumerate(group.advantages):
            reasons = [explanation.reason(member, turn) for turn in range(len(turns))]
            assert list(map(worked_out, reasons)) == pytest.approx(turns, **tolerance)


def test_a_rule_of_ones_own_gets_no_reason_of_ours():
    members = [rollout("a", True, GOOD), rollout("b", False, USELESS)]
    explanation = explain_advantages(group_of(members, lambda _: [[1, 2], [3, 4]]), True)
    assert ("run's own" in explanation.rule, explanation.reason(0, 0)) == (True, "")


@pytest.mark.parametrize(
    ("parent", "branch", "note"),
    [
        ((False, UNANSWERED), (True, GOOD), "a good search in place of an unanswered search. Only"),
        ((False, GOOD, REPEATED), (False, GOOD, GOOD), "in place of a repeated search. Neither"),
        (
            (True, GOOD, NEEDLESS),
            (True, GOOD),
            "a right answer in place of a needless search. Each",
        ),
        ((True, GOOD, NEEDLESS), (True, GOOD), "Search 2 was not needed, so the branch stops"),
        ((False, GOOD), (True, GOOD, GOOD), "a good search in place of a wrong answer"),
        ((False, GOOD), (True, GOOD), "a right answer in place of a wrong answer"),
        ((True, USELESS), (False, GOOD), "No pair: the branch spoils"),
        ((False, USELESS), (False, REPEATED), "No pair: the new query is not good"),
    ],
)
def test_each_pair_has_its_own_reason(parent, branch, note, tmp_path):
    original = rollout("a", *parent)
    fork = original.good_rounds
    repair = Repair("a", fork, "", "", rollout("b", *branch, parent="a", fork=fork))
    pairs = PairCases(tmp_path, Describer((), False), settings())
    (case,) = pairs.of_samples("dpo", [Repaired(original, (repair,))])
    assert note in " ".join(case.notes)
    assert (case.fork, case.mended) == (fork, branch[0] and not parent[0])


def test_samples_with_no_rewrites_are_paired_with_each_other(tmp_path):
    samples = [Repaired(each, ()) for each in (graded(True, GOOD, REPEATED), graded(True, GOOD))]
    pairs = PairCases(tmp_path, Describer((), False), settings(dpo_rewrites=False))
    (case,) = pairs.of_samples("dpo", samples)
    assert case.notes[0].startswith("DPO prefers sample 2: fewer bad rounds, 0 against 1.")


class Writes:
    async def next_turn(self, trajectory):
        query = ["poet born Elmford", "pilot Oakby"][int(trajectory.id[-1]) % 2]
        return Turn(calls=(ToolCall.search(query),))


def query_groups(folder):
    """A searcher's query group, and another agent's."""
    rows = ({"id": p.id, "contents": p.contents} for p in (FILM, POET, PILOT))
    search = SearchTool(
        open_index(folder / "ix", write_rows(folder / "c.jsonl", *rows), kind="bm25"), 1
    )
    question = Question("q", "Where?", ("Elmford",), gold_passage_ids=(POET.id,))
    handover = Handover(search, SearcherSettings(plain_weight=0.5))
    for agent in (Searcher(Writes(), [search], None, handover=handover), Agent(Writes(), [search])):
        group = asyncio.run(QueryGroups(agent, search, Grader(GoldJudge()), 2).build(question, 1))
        yield with_advantages(group, query_advantages)


@pytest.mark.slow
def test_a_groups_table_has_the_trainers_numbers(tmp_path, browser):
    # Rollout 1 is below the mean of all four, and above the trainer's baseline.
    members = [
        rollout("a", False, GOOD, GOOD, USELESS),
        rollout("a2", True, GOOD, GOOD, parent="a", fork=2),
        rollout("b", False, USELESS),
        rollout("b0", True, GOOD, parent="b", fork=0),
    ]
    training = tmp_path / "rl/training.partial"
    training.mkdir(parents=True)
    records = RecordFile(training / GROUPS, Group)
    groups = [group_of(members, VerdictAdvantage(likelihood=0.5)), *query_groups(tmp_path)]
    for number, group in enumerate(groups):
        records.append(str(number), group)

    with browser.opening(reporting.write_report(tmp_path, training=settings())) as page:
        assert "The baseline is 0.20" in page.inner_text("#case")
        assert page.locator(".turns li").nth(3).inner_text().split("\n")[0] == "+0.10"
        assert "Search 3 was not needed" in page.locator(".member").nth(1).inner_text()
        check_widths(page)
        check_groups(page, training)

        assert page.locator(".member h4 .badge").count() == 0
        assert not re.search("Answer|stopped|Handed", page.locator("#case").text_content())
        page.locator("#list button").nth(1).click()
        outcomes = page.locator(".member h4 .badge").all_inner_texts()
        assert outcomes == ["all the evidence", "evidence missing"]
        assert page.locator(".handed .passage").all_text_contents() == [
            f"{passage.title}: {passage.text}" for passage in (POET, PILOT)
        ]
        handed = page.locator(".rewards td[data-label='handed over']").all_inner_texts()
        assert (handed[0], float(handed[1]) < 0.5) == ("1.00", True)
