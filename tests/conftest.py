import os
from contextlib import chdir

import pytest
from hypothesis import settings

from smartsearch.agent import TagRenderer
from smartsearch.agent._tags import ProtocolSpec
from smartsearch.lab._small_model import save_small_model
from smartsearch.llm import Tokenizer

from support import browsing, endpoints, riddles, scoring

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"


def pytest_collection_modifyitems(items):
    """Files with slow tests go first, so that neither process is left alone with one at the end."""
    slow = {item.path for item in items if item.get_closest_marker("slow")}
    items.sort(key=lambda item: item.path not in slow)


@pytest.fixture(scope="session", autouse=True)
def _private_folders(tmp_path_factory):
    """A test that names no `run_dir` must not write into the checkout's own runs."""
    os.environ["SMARTSEARCH_CACHE"] = str(tmp_path_factory.mktemp("cache"))
    with chdir(tmp_path_factory.mktemp("working")):
        yield


@pytest.fixture(scope="session")
def untrained_model(tmp_path_factory):
    return save_small_model(tmp_path_factory.mktemp("untrained"))


@pytest.fixture(scope="session")
def untrained_qwen(tmp_path_factory):
    return save_small_model(tmp_path_factory.mktemp("qwen"), "qwen2", extra_logits=124)


@pytest.fixture(scope="session")
def protocol(untrained_model):
    return TagRenderer(Tokenizer(str(untrained_model)), ProtocolSpec("Search."))


@pytest.fixture(scope="session")
def careless_model(untrained_model, protocol, tmp_path_factory):
    return riddles.train_careless_model(untrained_model, protocol, tmp_path_factory.mktemp("model"))


@pytest.fixture(scope="session")
def riddle_settings(tmp_path_factory):
    return riddles.write_files(tmp_path_factory.mktemp("riddles"))


@pytest.fixture
def server():
    with endpoints.scripted_server(lambda _: endpoints.completion("Yes")) as scripted:
        yield scripted


@pytest.fixture
def examined(server, riddle_settings, tmp_path):
    """The overrides that score `server`, which solves the riddles, into `tmp_path`."""
    server.respond = scoring.solve
    policy = (*server.settings("policy"), "policy.retries=0")
    return [*riddle_settings, *policy, f"run_dir={tmp_path}"]


@pytest.fixture
def browser():
    if not browsing.CHROMIUM:
        pytest.skip("Chromium is not on the PATH")
    return browsing
