"""Query groups, the searcher and the rewriter of wordings, over a real BM25 index."""

import asyncio
import random

import pytest
from msgspec.structs import replace

from judge import Assessment, GoldJudge, Grader, NoveltyRule, RewardRule
from rewriter import GroupBuilder, MixedGroups, Replayer, WordingRewriter, WordingTeacher
from rewriter._query_groups import QueryGroups, query_advantages, query_pair
from smartsearch import Hit, Passage, Question, Trajectory
from smartsearch.agent import Agent, Handover, Searcher, SearcherSettings, SearchTool
from smartsearch.evaluation import best_plain_search, evaluate
from smartsearch.evaluation._finding import handed_recall
from smartsearch.records import Stop, Tokens, ToolCall, Turn
from smartsearch.retrieval import open_index
from smartsearch.retrieval._ranking import fuse_scores
from smartsearch.runs import Run

from support.records import write_rows

PAGES = {
    "harp": "The harp is a stringed instrument, which Ann Moss plays in an orchestra.",
    "tuba": "The tuba is a brass instrument. Wilhelm Wieprecht patented the tuba.",
    "moss": "Ann Moss is a musician who was born in Elmford.",
    "oboe": "The oboe is a woodwind instrument with a double reed.",
}
HISTORY = ("what is a harp?", "A stringed instrument.", "name a brass one", "The tuba.")
FOLLOW_UP = Question(
    "q", "who made it?", ("Wieprecht",), gold_passage_ids=("tuba",), history=HISTORY
)
GRADER = Grader(GoldJudge(), NoveltyRule(0))


@pytest.fixture(scope="module")
def search(tmp_path_factory):
    folder = tmp_path_factory.mktemp("index")
    rows = ({"id": name, "contents": text} for name, text in PAGES.items())
    return SearchTool(
        open_index(folder / "ix", write_rows(folder / "c.jsonl", *rows), kind="bm25"), 1
    )


class Writes:
    """Writes the query that the end of the trajectory's id chooses. None is a broken turn."""

    def __init__(self, *queries):
        self.queries = queries

    async def next_turn(self, trajectory):
        query = self.queries[int(trajectory.id.rpartition("/")[2]) % len(self.queries)]
        calls = (ToolCall.search(query),) if query else ()
        return Turn(calls=calls, well_formed=bool(query), tokens=Tokens("t", (1, 2), (0.0, 0.0)))


def searcher(policy, search, **settings):
    handover = Handover(search, SearcherSettings(**settings))
    return Searcher(policy, [search], None, handover=handover)


def group_of(agent, search, question, step=0):
    return asyncio.run(QueryGroups(agent, search, GRADER, size=4).build(question, step))


def test_a_searcher_stops_and_hands_over_what_both_searches_favour(search):
    def handed(query):
        agent = searcher(Writes(query), search, wording="last_exchange", plain_weight=0.5)
        trajectory = asyncio.run(agent.run(Trajectory.start(FOLLOW_UP, "test")))
        return trajectory.stop, trajectory.valid_format, [p.id for p in trajectory.handed]

    assert handed("double reed") == (Stop.SEARCHED, True, ["oboe"])
    assert handed("xylophone") == (Stop.SEARCHED, True, ["tuba"])
    assert handed(None) == (Stop.MALFORMED, False, ["tuba"])


def test_a_searchers_own_answer_is_no_answer(search):
    class Answers:
        async def next_turn(self, trajectory):
            return Turn(answer="Wieprecht")

    scores = evaluate(searcher(Answers(), search, wording="question"), [FOLLOW_UP])
    assert (scores.em, scores.handed_recall, scores.valid_format) == (0, 0, 0)


def test_a_shortened_history_keeps_its_first_and_last_exchanges_and_stays_as_it_is():
    settings = SearcherSettings(exchanges=1, turn_words=1)
    history = [f"{speaker}{n} more" for n in range(4) for speaker in "qa"]
    assert settings.shorten(history) == ("q0", "a0", "q3", "a3")
    for length in range(9):
        once = settings.shorten(history[:length])
        assert settings.shorten(once) == once


def test_fused_scores_do_not_depend_on_a_lists_scale():
    chance = random.Random(0)
    passages = [Passage(str(n), "", str(n)) for n in range(12)]
    for _ in range(50):
        scores = [sorted((chance.random() for _ in range(6)), reverse=True) for _ in range(2)]
        first, second = (list(map(Hit, chance.sample(passages, 6), each)) for each in scores)
        scaled = [Hit(hit.passage, 30 * hit.score - 7) for hit in second]
        orders = (fuse_scores([(first, 1), (other, 1)], 4) for other in (second, scaled))
        assert len({tuple(hit.passage for hit in order) for order in orders}) == 1
    unscored = [Hit(passage, 0.0) for passage in passages[:3]]
    fused = fuse_scores([(unscored, 1), (unscored[::-1], 2), ([], 1)], 1)
    assert fused[0].passage == passages[2]


def test_a_searchers_queries_are_paid_for_what_is_handed_over(search):
    policy = Writes("tuba", "double reed", "xylophone", None)
    agent = searcher(policy, search, wording="question", plain_weight=0.5)
    group = group_of(agent, search, FOLLOW_UP)
    assert [reward.total for reward in group.rewards] == pytest.approx([1.6, 0.1, 0.1, 0])
    assert [member.correct for member in group.members] == [True, False, False, False]
    assert [row[0] for row in query_advantages(group)] == pytest.approx([1.15, -0.35, -0.35, -0.45])
    pair = query_pair(group)
    assert (pair.chosen, pair.rejected) == (group.members[0], group.members[3])


def test_a_score_is_by_gold_passages_then_by_answers_and_then_by_the_judge(search):
    agent = Agent(Writes("tuba", "stringed instrument harp", "reed", "reed"), [search])

    def scores(question, grader=GRADER):
        builder = QueryGroups(agent, search, grader, size=4)
        groups = (asyncio.run(builder.build(question, step)) for step in range(20))
        return [r.process for r in next(g for g in groups if g.shared_steps == 0).rewards]

    by_gold = scores(FOLLOW_UP)
    assert by_gold[0] == 1 > by_gold[1] > by_gold[2] == 0
    assert scores(replace(FOLLOW_UP, gold_passage_ids=())) == by_gold

    class Doubtful:
        async def assess(self, question, rounds):
            return Assessment(False, 0.25 if rounds[-1].query == "reed" else 0.0)

    yes_or_no = Question("q", "Is it?", ("yes",))
    assert scores(yes_or_no, Grader(Doubtful())) == [0, 0, 0.25, 0.25]
    assert handed_recall(yes_or_no, [Passage("1", "", "yes")]) is None


def test_a_later_search_shares_its_prefix_which_earns_and_trains_nothing(search):
    question = Question(
        "q", "Where was the harpist born?", ("x",), gold_passage_ids=("harp", "moss")
    )
    agent = Agent(Writes("harp", "Elmford", "reed", "reed"), [search])
    group = next(g for n in range(20) if (g := group_of(agent, search, question, n)).shared_steps)
    assert (
        len({member.trajectory.steps[0].calls[0].arguments["query"] for member in group.members})
        == 1
    )
    assert [reward.process for reward in group.rewards] == [0, 1, 0, 0]
    assert query_advantages(group)[1] == [None, pytest.approx(0.75)]
    assert group.sampled_tokens == 2 + 4 * 2
    assert not group.has_outcomes


def test_a_group_with_no_good_query_gives_no_pair(search):
    assert query_pair(group_of(searcher(Writes("reed", None), search), search, FOLLOW_UP)) is None


@pytest.mark.parametrize(("share", "kinds"), [(0, {False}), (0.5, {False, True}), (1, {True})])
def test_query_groups_come_beside_whole_rollouts_or_in_their_place(share, kinds, search):
    agent = Agent(Writes("tuba", "reed"), [search], max_searches=2)
    rollouts = GroupBuilder(Replayer(agent, GRADER, None), RewardRule(), size=4)
    mixed = MixedGroups(rollouts, QueryGroups(agent, search, GRADER, size=4), share)
    groups = [asyncio.run(mixed.build(FOLLOW_UP, step)) for step in range(10)]
    assert {group.shared_steps is not None for group in groups} == kinds
    for group in groups:
        turns = [len(member.trajectory.turns) for member in group.members]
        assert list(map(len, mixed.advantages(group))) == turns


def test_an_advantage_of_ones_own_trains_the_queries_and_not_their_shared_turns(search):
    def by_place(group):
        return [[n] * len(member.trajectory.turns) for n, member in enumerate(group.members)]

    agent = Agent(Writes("tuba", "reed"), [search], max_searches=2)
    question = Question("q", "Who plays it?", ("Ann Moss",), gold_passage_ids=("harp", "moss"))
    mixed = MixedGroups(None, QueryGroups(agent, search, GRADER, size=2), 1, None, by_place)
    groups = [asyncio.run(mixed.build(question, step)) for step in range(10)]
    found = {group.shared_steps: asyncio.run(mixed.advantages(group)) for group in groups}
    assert found == {0: [[0], [1]], 1: [[None, 0], [None, 1]]}


def test_the_teacher_searches_only_for_words_that_it_has_seen(search):
    gold = ("harp", "moss")
    question = Question("q", "Who plays the harp?", ("Ann Moss",), gold_passage_ids=gold)
    teacher = WordingTeacher(WordingRewriter({"q": question}, search))
    trajectory = asyncio.run(Agent(teacher, [search]).run(Trajectory.start(question, "test")))
    first, second = trajectory.rounds
    assert first.query in question.text
    assert second.query in PAGES["harp"]
    assert (tuple(p.id for p in trajectory.shown), trajectory.answer) == (gold, "Ann Moss")


def test_a_phrase_that_names_the_topic_beats_a_rare_word_that_finds_it_too(tmp_path):
    rows = [{"id": "tuba", "title": "Bass tuba", "text": PAGES["tuba"]}]
    rows.append({"id": "oboe", "title": "Oboe", "text": PAGES["oboe"]})
    index = open_index(tmp_path / "ix", write_rows(tmp_path / "c.jsonl", *rows), kind="bm25")
    question = replace(FOLLOW_UP, history=("who was Wieprecht?", "He played a bass tuba, loudly."))
    rewriter = WordingRewriter({"q": question}, SearchTool(index, 1))
    assert asyncio.run(rewriter.best_query(Trajectory.start(question, "test"), ())) == "bass tuba"


def test_no_wording_is_made_up_where_the_search_confirms_none(search):
    question = replace(FOLLOW_UP, gold_passage_ids=("oboe",), history=())
    start = Trajectory.start(question, "test")
    assert asyncio.run(WordingRewriter({"q": question}, search).best_query(start, ())) == ""


def test_the_plain_baseline_may_use_more_of_the_dialogue_than_the_searcher_sees(search, tmp_path):
    handover = Handover(search, SearcherSettings(turn_words=1, wording="question"))
    best = best_plain_search(Run(tmp_path), handover, [FOLLOW_UP])
    assert best.settings.turn_words is None
    assert evaluate(handover, [FOLLOW_UP]).handed_recall == 0
    assert evaluate(best, [FOLLOW_UP]).handed_recall == 1


def test_a_second_query_that_pushes_the_evidence_out_earns_less(search):
    question = replace(FOLLOW_UP, text="woodwind")
    policy = Writes("tuba", "double reed")
    agent = searcher(policy, search, searches=2, wording="question", plain_weight=0.5)
    group = next(g for n in range(20) if (g := group_of(agent, search, question, n)).shared_steps)
    assert group.members[0].verdicts[0].good
    assert [reward.process for reward in group.rewards] == [0] * 4
    assert [reward.outcome for reward in group.rewards] == [1, 0.25, 1, 0.25]


def test_a_searchers_teacher_fills_its_turns_and_never_answers(search):
    teacher = WordingTeacher(WordingRewriter({"q": FOLLOW_UP}, search), answers=False)
    trajectory = asyncio.run(
        searcher(teacher, search, searches=2).run(Trajectory.start(FOLLOW_UP, "t"))
    )
    graded = asyncio.run(GRADER.grade(FOLLOW_UP, trajectory))
    assert (trajectory.valid_format, graded.correct) == (True, True)
    assert [verdict.good for verdict in graded.verdicts] == [True, False]


def test_an_answer_that_is_cut_from_its_passage_earns_nothing(search):
    cutting = SearchTool(search.retriever, 1, passage_words=3)
    agent = searcher(Writes("tuba"), cutting)
    group = group_of(agent, cutting, replace(FOLLOW_UP, gold_passage_ids=()))
    assert {(reward.outcome, reward.process) for reward in group.rewards} == {(0, 0)}
