import random
import re
import string
from contextlib import closing
from itertools import compress

import pytest
from msgspec.structs import replace

from judge._decisions import Decisions, is_screened
from judge._screening import CoarseFilter, has_loop, screen
from smartsearch.lab._world import generate_world
from smartsearch.records import Graded, Passage
from smartsearch.runs._funnel import Funnel
from smartsearch.runs._run import Run
from smartsearch.train._trl import SftExample
from stages._cli.command import open_experiment
from stages._cli.loading import load_config
from stages.sft import make_examples

from support.commands import read_json
from support.endpoints import completion
from support.records import FILM, GOOD, REPEATED, UNJUDGED, USELESS, graded, searched, trajectory


def test_a_planted_loop_of_every_period_is_found():
    chance = random.Random(0)

    def noise(size):
        return "".join(chance.choices(string.ascii_letters + " .,", k=size))

    for period in range(1, 501):
        before, unit, after = noise(chance.randrange(900)), noise(period), noise(300)
        assert has_loop(before + (unit * 2200)[:2200] + after), period
        assert not has_loop(before + unit * 2 + after), period


def test_a_long_line_that_keeps_coming_back_is_a_loop():
    questions = [question.text for question in generate_world(0, 5, 0, 2, 0, 0).train]
    doubt = "Wait, I should look at that result once more."
    assert has_loop("\n".join(f"{question}\n{doubt}" for question in questions))
    assert not has_loop("\n".join(f"{question}\nGo on." for question in questions))


def test_each_coarse_filter_is_an_option():
    search, echo = searched("tide", FILM), Passage("e", "Echo", "la " * 2000)
    looping = trajectory(replace(search, thought="Again. " * 400), search, answer="x")
    sound = trajectory(searched("echo", echo), search, answer="x")
    given = [looping, trajectory(search, answer="x"), sound, replace(sound, id="again")]
    assert list(map(CoarseFilter(True, 2, True).fault, given)) == [
        "with a loop",
        "with fewer than 2 tool calls",
        None,
        "with the same calls and answer as another",
    ]
    assert not any(map(CoarseFilter(False, 0, False).fault, given))


def test_screening_needs_no_run_and_no_config(protocol):
    recovered = graded(True, USELESS, GOOD)
    wrong = replace(graded(False, GOOD), trajectory=replace(recovered.trajectory, id="wrong"))
    screened = screen([recovered, wrong], protocol)
    assert screened.dropped == {"wrong": "with a wrong answer"}
    assert screened.masked == {recovered.trajectory.id: [0]}
    assert len(screened.sequences()) == 1


def test_decisions_are_out_of_date_once_their_demonstrations_are_deleted(tmp_path):
    async def demonstrate(correct):
        return graded(correct, GOOD)

    with closing(Run(tmp_path)) as run:
        demonstrations = run.records("sft/demonstrations", (), Graded, {"t": True}, demonstrate)
    Decisions().save(tmp_path)
    assert is_screened(tmp_path)
    demonstrations.path.unlink()
    assert not is_screened(tmp_path)


@pytest.fixture
def select(server, protocol, tmp_path):
    """Returns each trajectory's trained and whole text, under a judge that says `marks`."""

    def select(marks, *turns):
        def respond(body):
            task = body["messages"][0]["content"]
            reply = "Vague queries." if "Merge" in task else "Turn 1 was vague."
            return completion(marks if "this rubric" in task else reply)

        server.respond = respond
        options = ["sft.fine_filter.enabled=true", f"run_dir={tmp_path}", "judge.cache=false"]
        config = load_config("sft", [*options, *server.settings("judge")])
        searches = [[searched(f"query{n}x", FILM) for n in range(count - 1)] for count in turns]
        made = [replace(trajectory(*s, answer="x"), id=f"t{len(s) + 1}") for s in searches]
        graded = [Graded(t, True, (GOOD,) * len(t.rounds)) for t in made]
        with open_experiment("sft", config) as experiment:
            sequences = make_examples(experiment, graded, protocol, Funnel("sft", "given"))
            examples = list(map(SftExample.of, sequences))
        decode = protocol.tokenizer.decode
        return [(decode([t for t in e.labels if t >= 0]), decode(e.input_ids)) for e in examples]

    return select


def test_at_most_a_tenth_of_the_turns_leave_the_loss_and_all_stay_in_context(select, tmp_path):
    texts = select("Turns 5, 99, 1 and 2", 9, 10, 29)
    lost = [[n for n in range(8) if f"query{n}x" not in trained] for trained, _ in texts]
    assert lost == [[], [4], [0, 1, 4]]
    assert Decisions.load(tmp_path).masked == {"t10": [4], "t29": [0, 1, 4]}
    assert [whole for _, whole in texts] == [whole for _, whole in select("none", 9, 10, 29)]


def test_short_trajectories_share_the_tenth_between_them(select):
    texts = select("1", 2, 3, 4, 5, 6)
    assert ["query0x" not in trained for trained, _ in texts] == [False] * 3 + [True] * 2


def test_an_edited_rubric_is_kept_and_marks_the_turns_anew(select, server, tmp_path):
    select("1", 10)
    rubric = tmp_path / "sft/rubric.txt"
    assert rubric.read_text() == "Vague queries.\n"
    rubric.write_text("Guesses {like this}.")
    ((trained, _),) = select("2", 10)
    assert "Guesses {like this}." in server.bodies[-1]["messages"][0]["content"]
    assert ("query0x" in trained, "query1x" in trained) == (True, False)


def test_unreadable_marks_are_counted_and_mask_nothing(select, tmp_path):
    ((trained, _),) = select("All 10 turns look fine to me.", 10)
    assert all(f"query{n}x" in trained for n in range(9))
    assert read_json(tmp_path / "sft/funnels.json")["marked trajectories"]["kept"] == 0


@pytest.mark.parametrize(
    ("settings", "trained"),
    [
        ("method=best", [[1], [0, 2], [0], []]),
        ("method=paper", [[0], []]),
        ("sft.screen_turns=false", [[0], []]),
        ("sft.screen_queries=false", [[0, 1], [0, 1, 2], [0], [0], []]),
    ],
)
def test_a_recovery_is_kept_and_its_bad_query_is_not_trained(protocol, tmp_path, settings, trained):
    verdicts = [(USELESS, GOOD), (GOOD, REPEATED, GOOD), (UNJUDGED,), (GOOD,), ()]
    given = [graded(False, GOOD), *(graded(True, *each) for each in verdicts)]
    given = [replace(g, trajectory=replace(g.trajectory, id=str(n))) for n, g in enumerate(given)]
    with open_experiment(
        "sft", load_config("sft", [settings, f"run_dir={tmp_path}"])
    ) as experiment:
        sequences = make_examples(experiment, given, protocol, Funnel("sft", "given"))
    texts = (protocol.tokenizer.decode(list(compress(s.ids, s.mask))) for s in sequences)
    assert [list(map(int, re.findall(r"query (\d)", text))) for text in texts] == trained
    assert "query 0" in protocol.tokenizer.decode(sequences[0].ids)
