"""A real model behind llama.cpp's server teaches, judges and is evaluated.

LLAMA_SERVER names the program `llama-server`, and LLAMA_MODEL a GGUF file of a model that calls
tools, such as Granite 4.0 350M. How well it does is not asserted, since that depends on the model.
"""

import os
import time
from statistics import fmean

import httpx
import pytest

from smartsearch.records import Graded
from smartsearch.records._verdict import EvaluationResult
from smartsearch.runs import stored_records
from smartsearch.runs._children import child_process, free_port

from support import handbook
from support.commands import attempt, read_json, run
from support.handbook import QUESTIONS, UNANSWERABLE

pytestmark = pytest.mark.llama


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    assert os.environ.keys() >= {"LLAMA_SERVER", "LLAMA_MODEL"}, __doc__
    port, log = free_port(), tmp_path_factory.mktemp("llama") / "log"
    command = [os.environ["LLAMA_SERVER"], "--model", os.environ["LLAMA_MODEL"], "--jinja"]
    command += ["--host", "127.0.0.1", "--port", str(port), "--ctx-size", "4096", "--parallel", "1"]
    with child_process(command, log) as server:
        while not is_ready(port):
            assert server.poll() is None, log.read_text()
            time.sleep(0.2)
        yield f"http://127.0.0.1:{port}/v1"


def is_ready(port):
    try:
        return httpx.get(f"http://127.0.0.1:{port}/health", trust_env=False).is_success
    except httpx.TransportError:
        return False


def served(role, url):
    no_thinking = f"+{role}.extra_body.chat_template_kwargs.enable_thinking=false"
    return [f"{role}=endpoint", f"{role}.base_url={url}", f"{role}.model=llama", no_thinking]


@pytest.fixture
def settings(url, untrained_model, tmp_path):
    local = (f"model.path={untrained_model}", f"run_dir={tmp_path}", "hardware.precision=fp32")
    return ["+exp=own_data", *served("teacher", url), "teacher.temperature=0", *local]


def test_both_judges_get_a_verdict_on_planted_cases(settings, tmp_path):
    files = handbook.write_files(tmp_path, split="train")
    done = attempt("stages.check", *settings, *files, "stages=[sft]", "planted=3")
    assert done.stdout.count("of 3 near misses") == 2, done.stdout + done.stderr
    assert "no verdict" not in done.stdout
    assert done.returncode == 0 or "cannot tell" in done.stderr


def test_it_teaches_and_its_judged_demonstrations_are_screened(settings, tmp_path):
    files = handbook.write_files(tmp_path, QUESTIONS[::2], split="train")
    done = attempt("stages.sft", *settings, *files, "sft.train.epochs=1")
    graded = list(stored_records(tmp_path / "sft/demonstrations", Graded))
    assert len(graded) == 3, done.stdout + done.stderr
    verdicts = [verdict for each in graded for verdict in each.verdicts if verdict.novel]
    assert verdicts
    assert all(0 <= verdict.probability <= 1 for verdict in verdicts)
    funnel = read_json(tmp_path / "sft/funnels.json")["teacher trajectories"]
    wrong = sum(not each.correct for each in graded)
    assert funnel["dropped"].get("with a wrong answer", 0) == wrong
    assert (tmp_path / "sft/model").is_dir() == bool(funnel["kept"]), done.stderr


def test_it_is_evaluated_under_the_judges_rule(settings, url, tmp_path):
    files = handbook.write_files(tmp_path, [*QUESTIONS[1::2], UNANSWERABLE])
    printed = run("stages.evaluate", *settings, *files, *served("policy", url))
    assert "by the judge llama" in printed
    scores = read_json(tmp_path / "metrics.json")["endpoint"]
    results = list(stored_records(tmp_path / "eval/endpoint", EvaluationResult))
    assert scores["accuracy"] == fmean(result.correct for result in results)
    assert (scores["n"], scores.get("unjudged", 0)) == (4, 0)
    assert scores["searches"] > 0
    assert scores.keys() >= {"supported", "right_refusals", "wrong_refusals"}
