"""The story that most logs in `fixtures/logs` tell, and a log's story in a few values."""

from pathlib import Path

from judge import NoveltyRule
from smartsearch.logs import read_logs

FOLDER = Path(__file__).parents[1] / "fixtures/logs"
PORTS = "Which port does the staging cluster listen on, and who owns it?"
# Each search: its query, how many passages it found, and whether it is novel.
STAGED = [
    ("staging cluster port", 3, True),
    ("port of staging", 3, False),
    ("staging owner", 2, True),
]


def stories(*sources, **options):
    """Return each trajectory's question, searches and answer."""
    found = read_logs(*sources, **options)
    assert found.malformed == []
    return [
        (t.question.text, searches(t.trajectory.rounds), t.trajectory.answer) for t in found.traces
    ]


def searches(rounds):
    novel = (NoveltyRule().check(rounds[: n + 1]).novel for n in range(len(rounds)))
    return [(r.query, len(r.passages), next(novel)) for r in rounds]
