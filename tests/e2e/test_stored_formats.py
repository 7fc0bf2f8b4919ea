"""Every release must open each folder in `fixtures/`. They are never edited or made again."""

import asyncio
import json
import shutil
from pathlib import Path

import msgspec
import pytest

from smartsearch.agent import Model
from smartsearch.records import Graded, Group, Repaired, Trajectory
from smartsearch.records._verdict import EvaluationResult
from smartsearch.runs._record_file import RecordFile
from stages import _run_info as run_info
from stages._cli.loading import load_config

from support.commands import Built, read_json, read_json_lines, run
from support.pages import check_groups

RECORDS = {
    "sft/demonstrations/records.jsonl": Graded,
    "dpo/rollouts/records.jsonl": list[Repaired],
    "rl/attempts/0/records.jsonl": list[Graded],
    "rl/training/groups.jsonl": Group,
    "eval/rl/records.jsonl": EvaluationResult,
}


@pytest.fixture(
    params=sorted(Path(__file__).parents[1].glob("fixtures/format_*")), ids=lambda p: p.name
)
def stored(request, tmp_path, monkeypatch):
    monkeypatch.chdir(folder := shutil.copytree(request.param, tmp_path / "stored"))
    return folder


@pytest.fixture
def with_audit(tmp_path, monkeypatch):
    """The folder that also holds an audit and an index of documents."""
    source = Path(__file__).parents[1] / "fixtures/format_1_d2ed279"
    folder = shutil.copytree(source, tmp_path / "stored")
    monkeypatch.chdir(folder)
    return folder


def leaves(value, path=()):
    if not isinstance(value, dict | list):
        yield path, value
        return
    for key, item in value.items() if isinstance(value, dict) else enumerate(value):
        yield from leaves(item, (*path, key))


@pytest.mark.parametrize("name", RECORDS)
def test_no_value_of_a_record_is_lost(stored, name):
    path = stored / "run" / name
    written = {row["key"]: row["record"] for row in read_json_lines(path)}
    records = RecordFile(path, RECORDS[name])
    read = dict(zip(records.keys(), json.loads(msgspec.json.encode(list(records))), strict=True))
    assert written
    assert set(leaves(written)) <= set(leaves(read))


@pytest.mark.parametrize(
    "retriever", [["retriever=bm25"], ["retriever=e5"], ["retriever.compress_above=0"]], ids=str
)
def test_the_index_is_searched_and_nothing_is_embedded_again(stored, retriever):
    def files():
        return {path: path.stat().st_mtime_ns for path in kept}

    kept = [path for path in stored.glob("index/*/*") if "bm25" not in path.parts]
    before = files()
    settings = ["retriever.index=index", "retriever.encoder=intfloat/e5-small-v2", *retriever]
    search = Built(load_config("index", settings))
    (hit,) = asyncio.run(search.retriever().search("garden", 1))
    assert hit.passage.text == "The garden plays the tuba."
    assert files() == before


@pytest.mark.slow
def test_the_run_is_scored_and_reported_and_its_model_answers(stored, browser):
    metrics = read_json(stored / "run/metrics.json")
    run("stages.report", "run_dir=run")
    with browser.opening(stored / "run/report.html") as page:
        assert "rl against dpo" in page.inner_text(".gains")
        page.select_option("#stage", "dpo")
        page.select_option("#verdict", "bad")
        assert "The tower plays the harp." in page.locator("#case").text_content()
        page.select_option("#verdict", "")
        check_groups(page, stored / "run/rl/training")
    run("stages.evaluate", "run_dir=run")
    assert read_json(stored / "run/metrics.json")["rl"]["em"] == metrics["rl"]["em"]
    answer = run("stages.ask", "run_dir=run", "question=Riddle 1?").splitlines()[-1]
    assert answer in ("harp", "tuba")


@pytest.mark.slow
def test_the_run_trains_nothing_again(stored):
    def trained():
        files = (f for s in ("sft", "dpo", "rl") for f in stored.glob(f"run/{s}/*/**/*.*"))
        for_servers = (
            "README.md",
            "generation_config.json",
            "chat_template.jinja",
            "as_trained.hashes",
        )
        return {file: file.stat().st_mtime_ns for file in files if file.name not in for_servers}

    before, scores = trained(), read_json(stored / "run/metrics.json")
    overrides = read_json(stored / "run/run.json")["overrides"]
    run("stages.pipeline", *overrides)
    assert trained() == before
    after = read_json(stored / "run/metrics.json")
    assert after.keys() == scores.keys()
    assert {name: after[name]["em"] for name in scores} == {n: s["em"] for n, s in scores.items()}


@pytest.mark.slow
def test_a_new_run_takes_over_its_models(stored):
    overrides = read_json(stored / "run/run.json")["overrides"]
    printed = run("stages.pipeline", *overrides, "run_dir=new", "from_run=run")
    assert all(f"{stage}/model: already trained" in printed for stage in ("sft", "dpo", "rl"))


@pytest.mark.slow
def test_its_models_are_made_ready_to_serve_and_keep_their_keys(stored):
    from transformers import AutoTokenizer

    folder = stored / "run/rl/model"
    (folder / "README.md").write_text("Mine.")
    before = Model(folder)
    prompt = before.renderer.context(Trajectory("t", "q", "Riddle 1?")).ids
    printed = run("stages.export", "run_dir=run")
    assert Model(folder).cache_key == before.cache_key
    asked = [{"role": "user", "content": "Riddle 1?"}]
    served = AutoTokenizer.from_pretrained(folder).apply_chat_template(
        asked, add_generation_prompt=True
    )
    assert served["input_ids"] == prompt
    assert (folder / "README.md").read_text() == "Mine."
    card, scores = (
        (folder / "README.smartsearch.md").read_text(),
        read_json(stored / "run/metrics.json")["rl"],
    )
    assert "| {em:.3f} ({:.3f} to {:.3f}) |".format(*scores["intervals"]["em"], **scores) in card
    assert all(f"| {stage} |" in card for stage in ("sft", "dpo", "rl"))
    assert str(stored) not in card
    pairs = read_json(stored / "run/dpo/funnels.json")["pairs"]["kept"]
    assert f"dpo.trl.jsonl: {pairs} rows" in printed


@pytest.mark.parametrize(
    ("overrides", "method"),
    [
        (["run_dir=run"], None),
        (["run_dir=new", "from_run=run"], None),
        (["run_dir=new"], "best"),
        (["run_dir=run", "method=best"], "best"),
        (["+exp=paper"], "paper"),
        (["+exp=lab"], "paper"),
    ],
)
def test_a_run_keeps_the_method_that_it_began_with(stored, overrides, method):
    method = method or read_json(stored / "run/run.json").get("method", "paper")
    config = load_config("pipeline", overrides)
    assert (config.method, config.sft.screen_turns) == (method, method == "best")
    run_info.write(config, "model", "pipeline", [], {})
    assert load_config("sft", [f"run_dir={config.run_dir}"]).method == method


def test_the_index_of_documents_is_read_anew_and_keeps_the_vectors_of_unchanged_text(with_audit):
    def best_passage():
        search = Built(load_config("index", ["retriever.index=documents_index"]))
        (hit,) = asyncio.run(search.retriever().search("backups", 1))
        return hit.passage.id, hit.passage.anchor

    vectors = with_audit / "documents_index/vectors/vectors.f32"
    first_vector = vectors.read_bytes()[: vectors.stat().st_size // 7]
    assert best_passage() == ("backups.rst#0", "")
    run("stages.index", "data.corpus=documents", "retriever.index=documents_index")
    assert best_passage() == ("backups.rst#0", "backups")
    assert vectors.read_bytes().startswith(first_vector)


def test_the_audit_is_reported_and_loses_its_false_verdict_when_graded_again(with_audit):
    def statuses():
        return [row["status"] for row in read_json_lines(with_audit / "audit/verdicts.jsonl")]

    assert statuses() == ["good", "unanswered", "unanswered"]
    run("stages.report", "run_dir=audit")
    assert "cafeteria opening time" in (with_audit / "audit/report.html").read_text()
    run("judge.grade", "traces=log.jsonl", "run_dir=audit", "retriever.index=documents_index")
    # The second query's results do say when the cafeteria opens.
    assert statuses() == ["good", "unsure", "unanswered"]
