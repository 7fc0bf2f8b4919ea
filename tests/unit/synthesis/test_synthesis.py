import asyncio
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from judge._screening import screening_fault
from smartsearch.base import SmartSearchError
from smartsearch.base._text import bare_title
from smartsearch.data._questions import read_questions
from smartsearch.lab._world import generate_world
from smartsearch.records import Trajectory
from smartsearch.synthesis._chains import Chain, Draft, RejectedError, require_sound
from smartsearch.synthesis._fact_writer import FactWriter
from smartsearch.synthesis._graph import Graph
from smartsearch.synthesis._pages import Page
from stages import synthesize
from stages._cli.command import open_experiment
from stages._cli.loading import load_config
from stages.climb import harder_questions
from stages.synthesize import make_synthesizer

from support.commands import Built, read_json, refusal, run
from support.endpoints import completion, error
from support.records import write_rows

TIDE = Page("The Iron Tide", "It was directed by Ada Moss.", ("Ada Moss",), aliases=("Eisenflut",))
MOSS = Page("Ada Moss", "She was born in Elmford.", aliases=("The Grey Poet",))
WITH_FACTS = [
    replace(TIDE, facts=(("director", "Ada Moss"),)),
    replace(MOSS, facts=(("birthplace", "Elmford"),)),
]


def draft_from(pages, seed=TIDE.title, hops=2):
    graph = Graph(lambda: pages, 100, 32)
    return asyncio.run(FactWriter(graph, 0).write(seed, hops)), graph


@settings(max_examples=6)
@given(st.integers(0, 999), st.integers(2, 4))
def test_a_question_from_triples_has_one_answer_by_brute_force(seed, hops):
    world = generate_world(seed, 150, 0, hops, 0.5, 3)
    facts = {page.title: set(page.facts) for page in world.linked_pages}
    graph = Graph(lambda: world.linked_pages, 100, 32)
    for work in (question.hops[0].subject for question in world.train[:3]):
        draft = asyncio.run(FactWriter(graph, seed).write(work, hops))
        require_sound(draft, graph, hops)
        clues = set(re.findall(r"whose (\w+|birth year) is (?!the )(\w+)", draft.text))
        found = {title for title in facts if clues <= facts[title]}
        for relation in reversed(re.findall(r"whose (\w+) is the", draft.text)):
            found = {t for t in facts if any((relation, value) in facts[t] for value in found)}
        assert found == {work}


@pytest.mark.parametrize(
    "rival",
    [
        Page("Bo Lane", "He too comes from Elmford."),
        Page("Low Tide", "A film by Ada Moss.", facts=(("director", "Ada Moss"),)),
    ],
)
def test_a_second_possible_answer_drops_the_candidate(rival):
    assert draft_from(WITH_FACTS)[0].text.endswith("is the one whose birthplace is Elmford?")
    with pytest.raises(RejectedError, match="more than one answer"):
        draft_from([*WITH_FACTS, rival])


@pytest.mark.parametrize(
    ("words", "fault"),
    [
        ("the iron tide", "give away"),
        ("EISENFLUT", "give away"),
        ("Moss's film", "name an entity"),
        ("the grey poet", "name an entity"),
    ],
)
def test_no_name_or_alias_may_leak(words, fault):
    draft, graph = draft_from(WITH_FACTS)
    require_sound(Draft("What grows moss?", draft.chain, ()), graph, 2)
    with pytest.raises(RejectedError, match=fault):
        require_sound(Draft(f"What is {words}?", draft.chain, ()), graph, 2)


def test_a_short_path_and_an_uncited_relation_are_refused():
    draft, graph = draft_from(WITH_FACTS)
    with pytest.raises(RejectedError, match="too short"):
        require_sound(draft, graph, 3)
    invented = Chain(draft.chain.links, (replace(draft.chain.clues[0], value="Oakby"),))
    with pytest.raises(RejectedError, match="cites no passage"):
        require_sound(Draft(draft.text, invented, ()), graph, 2)


def test_the_worlds_questions_are_taken_as_they_are_by_the_teacher_and_the_judge(tmp_path):
    world = ("data=world", "data.world.train=60", "data.world.eval=1", "data.world.hops=3")
    options = (*world, "synthesis.hops=3", "synthesis.eval_share=0.3", f"run_dir={tmp_path}")
    files = run("stages.synthesize", *options).splitlines()[-1].split()
    train, held_out = (read_questions(tmp_path / f"{name}.jsonl") for name in ("train", "eval"))
    assert len(train) + len(held_out) == 61
    answer_pages = [{q.hops[-1].passage_title for q in split} for split in (train, held_out)]
    assert all(answer_pages)
    assert not set.intersection(*answer_pages)

    built = Built(load_config("sft", [*files, "+exp=synthetic", "teacher.careless_rate=0"]))
    built.prepare_search()

    async def fault(question):
        done = await built.teacher({question.id: question}).run(Trajectory.start(question, "t"))
        assert set(question.gold_passage_ids) <= {p.id for p in done.shown} or not done.answer
        return screening_fault(await built.grader().grade(question, done))

    async def faults():
        return await asyncio.gather(*map(fault, held_out))

    assert asyncio.run(faults()).count(None) > len(held_out) / 2
    assert "already done" in run("stages.synthesize", *options)
    assert "Try synthesis.hops=3" in refusal("stages.synthesize", *options, "synthesis.hops=5")


def test_a_question_files_evidence_gives_the_triples(tmp_path):
    corpus = ({"id": p.title, "contents": f'"{p.title}"\n{p.text}'} for p in (TIDE, MOSS))
    row = {
        "question": "Where was the director of The Iron Tide born?",
        "answer": "Elmford",
        "evidences": [[TIDE.title, "director", "Ada Moss"], ["Ada Moss", "birthplace", "Elmford"]],
        "supporting_facts": [[TIDE.title, 0], [MOSS.title, 0]],
    }
    pages = f"data.pages={write_rows(tmp_path / 'pages.jsonl', *corpus)}"
    with pytest.raises(SmartSearchError, match="writer=facts needs triples"):
        synthesise(tmp_path, pages)
    synthesise(tmp_path, pages, f"data.facts=[{write_rows(tmp_path / 'q.jsonl', row)}]")
    (question,) = read_questions(tmp_path / "train.jsonl")
    assert [hop.answer for hop in question.hops] == [MOSS.title, bare_title(TIDE.title)]


def synthesise(folder, *overrides):
    config = load_config("synthesize", [f"run_dir={folder}", "synthesis.eval_share=0", *overrides])
    with open_experiment("synthesize", config, access="writes") as experiment:
        synthesize.main(experiment)


GOOD_REPLIES = {
    "Keep:": completion("Description: The film directed by Ada Moss."),
    "Subject:": completion("The woman born in Elmford."),
    "Candidate:": completion("No"),
    "Fact:": completion("Eisenflut"),
    "Question:": completion("unknown"),
}


@pytest.fixture
def written(server, tmp_path):
    """Runs a model writer whose replies are good, but for those given. Returns the funnel."""

    def write(changed, *overrides, corpus=(TIDE, MOSS)):
        rows = (
            {"title": p.title, "text": p.text, "links": p.links, "aliases": p.aliases}
            for p in corpus
        )
        pages = write_rows(tmp_path / "pages.jsonl", *rows)
        replies = {**GOOD_REPLIES, **changed, "": completion("OK")}
        server.respond = lambda body: next(
            reply for cue, reply in replies.items() if cue in body["messages"][-1]["content"]
        )
        models = (*server.settings("writer"), *server.settings("judge"), "correctness=judge")
        quick = (f"cache_dir={tmp_path}/cache", "writer.retries=0")
        synthesise(tmp_path, f"data.pages={pages}", *models, *quick, *overrides)
        return read_questions(tmp_path / "train.jsonl")

    return write


def test_a_model_writes_a_question_whose_names_are_replaced_by_descriptions(written, server):
    (question,) = written({})
    assert question.text == "What is the film directed by [the woman born in Elmford]?"
    assert question.answers == ("The Iron Tide", "Eisenflut")
    assert question.gold_passage_ids == ("Ada Moss#0", "The Iron Tide#0")
    assert [(hop.subject, hop.relation) for hop in question.hops] == [
        ("born in elmford", ""),
        ("#1", "film directed by"),
    ]
    assert "Fact: The Iron Tide | It was directed by Ada Moss." in str(server.bodies)


def test_a_path_that_fails_gives_way_to_another_and_its_pages_stand_beside_it(written, server):
    text = f"{TIDE.text} It was scored by Ian Roe. CAST Bo Lane 1 Al Fox 2"
    film = replace(TIDE, text=text, links=("Ada Moss", "Ian Roe", "Bo Lane"))
    corpus = (
        film,
        MOSS,
        Page("Ian Roe", "He left Elmford as a boy."),
        Page("Bo Lane", "He sings."),
    )
    for seed in range(6):
        assert "directed by [the woman" in written({}, f"seed={seed}", corpus=corpus)[0].text
    assert "Keep: Ian Roe" in str(server.bodies)
    assert "Keep: Bo Lane" not in str(server.bodies)  # No sentence states that link.
    assert "Fact: Ian Roe | He left Elmford as a boy." in str(server.bodies)


@pytest.mark.parametrize("name", ["facts.ttl", "facts.NT"])
def test_rdf_gives_facts_and_links(tmp_path, name):
    label = "http://www.w3.org/2000/01/rdf-schema#label"
    (tmp_path / name).write_text(
        f"""<http://a.org/The_Iron_Tide> <http://a.org/o#directedBy> <http://a.org/Q1> .
<http://a.org/Q1> <{label}> "Ada Moss"@en .
<http://a.org/Q1> <{label}> "A. Moos"@de .
<http://a.org/Q1> <http://a.org/P19> "Elmford" .
<http://a.org/P19> <{label}> "birthplace" .
"""
    )
    rows = ({"title": page.title, "text": page.text} for page in (TIDE, MOSS))
    files = (
        f"data.pages={write_rows(tmp_path / 'p.jsonl', *rows)}",
        f"data.facts=[{tmp_path / name}]",
    )
    synthesise(tmp_path, *files)
    (question,) = read_questions(tmp_path / "train.jsonl")
    assert question.text.endswith("whose directed by is the one whose birthplace is Elmford?")
    (tmp_path / name).write_text("<a> <b>")
    with pytest.raises(SmartSearchError, match=name):
        synthesise(tmp_path, *files)


def test_a_climb_is_given_longer_questions_that_no_held_out_page_is_in(tmp_path):
    world = ("data=world", "data.world.train=40", "data.world.eval=20", "data.world.hops=3")
    with open_experiment("climb", load_config("climb", [*world, f"run_dir={tmp_path}"])) as climb:
        synthesizer, splits = make_synthesizer(climb.config, climb.loaded), climb.data.splits
        made = harder_questions(climb.run, synthesizer, splits, 3, 99)
    titles = [{h.passage_title for q in qs for h in q.hops} for qs in (made, splits.train)]
    assert {len(question.hops) for question in made} == {3}
    assert titles[0] == titles[1]


@pytest.mark.parametrize(
    ("cue", "reply", "fault"),
    [
        ("Keep:", completion("the film that was directed"), "leaves out its link"),
        ("Keep:", completion("the film by Ada", "length"), "malformed reply"),
        ("Subject:", completion("the famous pilot from Oakby"), "does not bear out"),
        ("Subject:", completion("Moss, of Elmford"), "names its subject"),
        ("Subject:", completion("the Eisenflut born in Elmford"), "give away"),
        ("Question:", completion("It must be The Iron Tide, I think."), "answered closed-book"),
        ("Candidate:", completion("Yes"), "answered closed-book"),
        ("Fact:", completion("Low Tide"), "not answered with the entity graph"),
        ("Question:", completion(""), "whose check failed"),
        ("Question:", completion("Let me see, the", "length"), "whose check failed"),
        ("Candidate:", completion("Perhaps"), "whose check failed"),
    ],
)
def test_each_fault_drops_its_candidate_and_is_counted(written, tmp_path, cue, reply, fault):
    with pytest.raises(SmartSearchError, match=f"1 [^,]*{fault}"):
        written({cue: reply})
    assert read_json(tmp_path / "synthesis/funnels.json")["candidates"]["in"] == 1
    assert not (tmp_path / "train.jsonl").exists()


def test_an_outage_or_the_cap_stops_the_run_and_nothing_is_paid_twice(written, server):
    with pytest.raises(SmartSearchError, match="max_outage_rate"):
        written({"Question:": error(503, "busy")})
    with pytest.raises(SmartSearchError, match="max_cost"):
        written({}, "writer.input_price=1", "writer.output_price=1", "writer.max_cost=0")
    server.bodies.clear()
    assert written({})
    assert not any("Subject:" in body["messages"][-1]["content"] for body in server.bodies)
