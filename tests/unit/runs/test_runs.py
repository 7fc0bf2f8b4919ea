import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import psutil
import pytest

from smartsearch.base import OutageError, SmartSearchError
from smartsearch.runs._children import child_process
from smartsearch.runs._record_file import RecordFile
from smartsearch.runs._run import Run
from smartsearch.runs._step import read_manifest

ITEMS = {"a": 1, "b": 2, "c": 3}


def double_all(folder, calls, inputs="v1", fault=lambda number: None, **options):
    async def double(number):
        calls.append(number)
        if error := fault(number):
            raise error
        return 2 * number

    with closing(Run(folder, in_flight=1, **options)) as run:
        return list(run.records("step", inputs, int, ITEMS, double))


def test_a_step_is_skipped_until_its_inputs_change(tmp_path):
    calls = []
    assert double_all(tmp_path, calls) == double_all(tmp_path, calls) == [2, 4, 6]
    assert calls == [1, 2, 3]
    double_all(tmp_path, calls, inputs="v2")
    assert len(calls) == 6


def test_an_interrupted_step_resumes_past_a_torn_line(tmp_path):
    with pytest.raises(RuntimeError):
        double_all(tmp_path, [], fault=lambda number: number == 3 and RuntimeError())
    with (tmp_path / "step.partial/records.jsonl").open("a") as file:
        file.write('{"format":1,"key":"c","rec')
    calls = []
    assert double_all(tmp_path, calls) == [2, 4, 6]
    assert calls == [3]


def test_another_runs_steps_are_reused(tmp_path):
    double_all(tmp_path / "first", [])
    calls = []
    assert double_all(tmp_path / "second", calls, earlier=tmp_path / "first") == [2, 4, 6]
    assert not calls


def test_a_sweeps_jobs_do_a_shared_step_once_even_side_by_side(tmp_path):
    calls = []

    def job(name):
        return double_all(tmp_path / name, calls, fault=lambda _: time.sleep(0.05), sweep=tmp_path)

    with ThreadPoolExecutor() as pool:
        assert list(pool.map(job, "abc")) == [[2, 4, 6]] * 3
    assert calls == [1, 2, 3]


def test_outages_are_retried_up_to_a_rate(tmp_path):
    calls = []
    assert double_all(tmp_path, calls, fault=lambda _: len(calls) == 2 and OutageError()) == [
        2,
        4,
        6,
    ]
    with pytest.raises(SmartSearchError, match="the same command resumes"):
        double_all(tmp_path, [], "v2", fault=lambda _: OutageError("down"))


def test_a_newer_format_is_refused(tmp_path):
    (tmp_path / "r.jsonl").write_text('{"format":2,"key":"a","record":1}\n')
    with pytest.raises(SmartSearchError, match=r"r\.jsonl:1 has format version 2"):
        RecordFile(tmp_path / "r.jsonl", int)
    (tmp_path / "step.json").write_text('{"format":2,"key":["another","shape"]}')
    with pytest.raises(SmartSearchError, match=r"step\.json has format version 2"):
        read_manifest(tmp_path)


PARENT = """
import pathlib, sys, time
from smartsearch.runs._children import child_process
child = "import subprocess as s; s.run(['sleep', '600'], start_new_session=True)"
with child_process([sys.executable, "-c", child], pathlib.Path(sys.argv[1])):
    time.sleep(600)
"""


def test_children_end_with_a_parent_that_is_killed(tmp_path):
    def running(process):
        try:
            return process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    def eventually(condition):
        return any(condition() or time.sleep(0.05) for _ in range(1200))

    with subprocess.Popen([sys.executable, "-c", PARENT, tmp_path / "log"]) as parent:
        started = eventually(lambda: len(psutil.Process(parent.pid).children(recursive=True)) == 3)
        family = psutil.Process(parent.pid).children(recursive=True)
        parent.kill()
    assert started
    assert eventually(lambda: not any(map(running, family)))


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux hands orphans to the keeper")
def test_a_dead_childs_orphans_end_too(tmp_path):
    orphan = "import subprocess as s; print(s.Popen(['sleep', '600'], start_new_session=True).pid)"
    with child_process([sys.executable, "-c", orphan], tmp_path / "log") as child:
        child.wait()
    assert not psutil.pid_exists(int((tmp_path / "log").read_text()))
