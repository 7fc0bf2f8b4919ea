import asyncio
import dataclasses

import pytest
from msgspec.structs import replace

from judge import EvidenceJudge, Grader
from rewriter import BestRewrite, EvidenceRewriter, rank
from rewriter._rewriters import reason_to_discard
from smartsearch.agent import SearchTool
from smartsearch.base import OutageError
from smartsearch.records import Discard, Observation, Stop, Trajectory

from support.commands import built_and_model
from support.records import (
    FILM,
    GOOD,
    PILOT,
    POET,
    QUESTION,
    UNJUDGED,
    USELESS,
    dpo_example,
    graded,
    rounds,
    searched,
    trajectory,
)
from support.riddles import QUESTIONS, RIGHT, WRONG


@pytest.fixture(scope="module")
def replayer(careless_model, riddle_settings):
    built, model = built_and_model(careless_model, *riddle_settings, "agent.temperature=0.05")
    return built.replayer(model)


@pytest.fixture(scope="module")
def repaired(replayer):
    return asyncio.run(replayer.roll_out(QUESTIONS[0], Trajectory.start(QUESTIONS[0], "test")))


def build_groups(model_folder, settings, *overrides, questions=QUESTIONS[:1]):
    built, model = built_and_model(model_folder, *settings, *overrides)
    builder = built.rollouts(model)

    async def gather():
        return await asyncio.gather(*(builder.group(question, 1) for question in questions))

    return asyncio.run(gather())


def test_a_rewrite_is_really_searched_and_the_policy_goes_on(repaired):
    original, branch = repaired.members
    assert original.trajectory.rounds[0].passages == (WRONG,)
    assert branch.trajectory.rounds[0].passages == (RIGHT,)
    assert (original.trajectory.answer, branch.trajectory.answer) == ("tuba", "harp")
    assert (branch.trajectory.parent_id, branch.trajectory.fork) == (original.trajectory.id, 0)
    assert [v.useful for v in (*original.verdicts, *branch.verdicts)] == [False, True]


def test_a_pairs_loss_starts_at_the_fork(repaired, protocol):
    pair = dpo_example(rank(*repaired.members), protocol)
    fork = pair.chosen_mask.index(1)
    assert pair.rejected_mask.index(1) == fork
    assert pair.chosen_ids[:fork] == pair.rejected_ids[:fork]
    assert protocol.tokenizer.decode(pair.chosen_ids[fork:]).startswith("tower</search><result>")


def test_a_retrievers_outage_is_never_an_observation(replayer):
    class Down:
        async def search(self, query, k):
            raise OutageError("down")

    agent = dataclasses.replace(replayer.agent, tools=[SearchTool(Down())])
    with pytest.raises(OutageError):
        asyncio.run(agent.run(Trajectory.start(QUESTIONS[0], "t")))


def test_limits_end_a_rollout_with_their_own_reason(replayer):
    agent, start = replayer.agent, Trajectory.start(QUESTIONS[0], "t")
    assert (
        asyncio.run(dataclasses.replace(agent, max_searches=0).run(start)).stop is Stop.SEARCH_LIMIT
    )
    short = dataclasses.replace(agent, policy=dataclasses.replace(agent.policy, response_tokens=3))
    assert asyncio.run(short.run(start)).stop is Stop.TOKEN_LIMIT


@pytest.mark.parametrize(
    ("size", "branches", "expected"), [(8, 1, 4), (5, 1, 2), (8, 0, 0), (8, 3, 4)]
)
def test_a_group_is_filled_with_rollouts_and_their_branches(
    careless_model, riddle_settings, size, branches, expected
):
    overrides = (f"rl.group_size={size}", f"rl.branches={branches}", "agent.temperature=0.05")
    (group,) = build_groups(careless_model, riddle_settings, *overrides, "method=paper")
    members = [member.trajectory for member in group.members]
    assert len({member.id for member in members}) == len(group.rewards) == size
    followers = [n for n, member in enumerate(members) if member.parent_id]
    assert len(followers) == expected
    assert all(members[n].parent_id == members[n - 1].id for n in followers)
    assert group.has_signal is bool(expected)


def test_a_group_does_not_depend_on_its_place_in_the_batch(careless_model, riddle_settings):
    def make_up(group):
        return [
            (m.trajectory.id, [turn.tokens.ids for turn in m.trajectory.turns])
            for m in group.members
        ]

    forward = build_groups(careless_model, riddle_settings, questions=QUESTIONS)
    backward = build_groups(careless_model, riddle_settings, questions=QUESTIONS[::-1])
    assert list(map(make_up, forward)) == list(map(make_up, backward[::-1]))


@pytest.mark.parametrize(
    ("better", "worse"),
    [
        (graded(True, USELESS, UNJUDGED), graded(False, GOOD)),
        (graded(True, GOOD), graded(True, GOOD, GOOD, USELESS)),
        (graded(False, GOOD, USELESS, USELESS), graded(False, USELESS)),
    ],
)
def test_ranking(better, worse):
    assert rank(better, worse).chosen == rank(worse, better).chosen == better
    assert (rank(better, worse, by_queries=False) is None) == (better.correct == worse.correct)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (graded(True, GOOD), graded(True, GOOD, GOOD)),
        (graded(False, GOOD), graded(False, GOOD, USELESS)),
        (graded(True, GOOD), graded(True, UNJUDGED)),
    ],
)
def test_ties_and_unjudged_rounds_give_no_pair(first, second):
    assert rank(first, second) is None


@pytest.mark.parametrize(
    ("query", "earlier", "reason"),
    [
        (" ?", FILM, Discard.EMPTY),
        ("ada  MOSS", FILM, Discard.UNCHANGED),
        ("Ada Moss elmford", FILM, Discard.LEAKED),
        ("Ada Moss Elmford", POET, None),
        ("Ada Moss Elmfordshire", FILM, None),
    ],
)
def test_discarding_rewrites(query, earlier, reason):
    bad = searched("Ada Moss", replace(PILOT, text="Not of Elmford."))
    assert reason_to_discard(query, QUESTION, rounds(searched("first", earlier), bad)) is reason


def test_the_evidence_rewriter_uses_only_names_seen_before_the_bad_round():
    rewriter = EvidenceRewriter({QUESTION.id: QUESTION})
    steps = trajectory(searched("a", PILOT), searched("b", FILM), searched("c", PILOT))
    rewrites = [asyncio.run(rewriter.rewrite(steps, bad, "")) for bad in (0, 2)]
    assert rewrites == ["The Iron Tide director", "poet Ada Moss birthplace"]


@pytest.mark.parametrize(
    ("proposed", "kept"),
    [
        (["pilot", "Elmford", "poet", "film"], "poet"),
        (["Elmford", "", "pilot"], "pilot"),
        (["Elmford", "Ada Moss"], "Elmford"),  # None can be used, and the funnel will say why.
    ],
)
def test_of_several_rewrites_the_judge_keeps_one_that_finds_the_evidence(proposed, kept):
    class Proposer:
        async def rewrite(self, trajectory, bad_round, explanation, draw):
            return proposed[draw]

    async def search(call):
        found = {"pilot": PILOT, "film": FILM}.get(call.arguments["query"], POET)
        return Observation((found,))

    grader, questions = Grader(EvidenceJudge()), {QUESTION.id: QUESTION}
    best = BestRewrite(Proposer(), search, grader, questions, len(proposed))
    path = trajectory(searched("film", FILM), searched("Ada Moss", PILOT))
    assert asyncio.run(best.rewrite(path, 1, "")) == kept
