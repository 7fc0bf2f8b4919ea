"""Short ways to write questions, trajectories and verdicts."""

import json

from rewriter import pair_sequences
from smartsearch.records import (
    Aspect,
    Graded,
    Hop,
    Observation,
    Passage,
    Question,
    Stop,
    ToolCall,
    Trajectory,
    Turn,
    Verdict,
)
from smartsearch.train._trl import DpoExample

FILM = Passage("film", "The Iron Tide", "The Iron Tide was directed by the poet Ada Moss.")
POET = Passage("poet", "Ada Moss (poet)", "The poet Ada Moss was born in Elmford.")
PILOT = Passage("pilot", "Ada Moss (pilot)", "The pilot Ada Moss was born in Oakby.")
QUESTION = Question(
    "tide",
    "Where was the director of The Iron Tide born?",
    ("Elmford",),
    (
        Hop("The Iron Tide", "director", "Ada Moss", passage_title=FILM.title),
        Hop("#1", "birthplace", "Elmford", (0,), "poet", passage_title=POET.title),
    ),
)
GOOD, USELESS = Verdict(True, 0, True, 1.0), Verdict(True, 0, False, 0.0)
REPEATED, UNJUDGED = Verdict(False, 2), Verdict(True, 0, ambiguous=Aspect(False))


def searched(query, *passages):
    return Turn("I need more.", (ToolCall.search(query),), observations=(Observation(passages),))


def trajectory(*steps, answer=None, question=QUESTION):
    ending = () if answer is None else (Turn("I have it.", answer=answer),)
    stop = None if answer is None else Stop.ANSWERED
    return Trajectory("t", question.id, question.text, (*steps, *ending), stop)


def rounds(*steps):
    return trajectory(*steps).rounds


def graded(correct, *verdicts, valid_format=True):
    steps = (searched(f"query {n}") for n in range(len(verdicts)))
    return Graded(trajectory(*steps, answer="x" if valid_format else None), correct, verdicts)


def write_rows(path, *rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")
    return path


def dpo_example(pair, renderer):
    return DpoExample.of(*pair_sequences(pair, renderer))
