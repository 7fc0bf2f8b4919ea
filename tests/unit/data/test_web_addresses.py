"""Data files that are named by a web address."""

import pytest
from starlette.applications import Starlette
from starlette.staticfiles import StaticFiles

from smartsearch.retrieval.server import serving

from support.commands import read_json, refusal, run
from support.records import write_rows


@pytest.fixture
def site(tmp_path):
    """A folder, its address, and the status of each reply."""
    folder, statuses = tmp_path / "site", []
    folder.mkdir()
    files = Starlette()
    files.mount("/", StaticFiles(directory=folder))

    async def app(scope, receive, send):
        async def note(message):
            if message["type"] == "http.response.start":
                statuses.append(message["status"])
            await send(message)

        await files(scope, receive, note)

    with serving(app) as url:
        yield folder, url, statuses


def settings(tmp_path, url):
    answers = write_rows(tmp_path / "answers.jsonl", {"question": "Port?", "pred": "9201"})
    folders = (f"run_dir={tmp_path / 'run'}", f"cache_dir={tmp_path / 'cache'}")
    return (f"data.eval={url}/questions.csv", f"predictions={answers}", *folders)


def test_each_run_asks_once_whether_the_file_has_changed(site, tmp_path):
    folder, url, statuses = site

    def score():
        run("stages.evaluate", *settings(tmp_path, url))
        return read_json(tmp_path / "run/metrics.json")["predictions"]["em"]

    (folder / "questions.csv").write_text("question,answer\nPort?,80\n")
    assert (score(), score()) == (0, 0)
    (folder / "questions.csv").write_text("question,answer\nPort?,9201\n")
    assert score() == 1
    assert statuses == [200, 304, 200]
    assert len(list(tmp_path.glob("cache/downloads/*/questions.csv"))) == 1


def test_a_sign_in_page_or_a_missing_file_is_refused_and_not_kept(site, tmp_path):
    folder, url, _ = site
    assert "questions.csv answered 404" in refusal("stages.evaluate", *settings(tmp_path, url))
    (folder / "questions.csv").write_text("\n<!DOCTYPE html><title>Sign in</title>")
    assert "gave a web page" in refusal("stages.evaluate", *settings(tmp_path, url))
    assert not list(tmp_path.glob("cache/downloads/*/*"))
