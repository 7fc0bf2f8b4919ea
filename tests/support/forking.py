"""`python -m`, in a fork of a process that has imported the slow libraries and none of our code."""

import multiprocessing
import os
import runpy
import sys
from pathlib import Path
from subprocess import CompletedProcess
from tempfile import TemporaryDirectory

_SLOW = (
    "hydra httpx rich.progress jinja2 openai scipy.stats sklearn.metrics matplotlib.figure "
    "transformers.models.llama.modeling_llama transformers.models.bert.modeling_bert "
    "transformers.models.auto.tokenization_auto"
)
_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload(_SLOW.split())


def run_forked(command, cwd):
    with TemporaryDirectory() as folder:
        streams = [Path(folder, name) for name in ("out", "err")]
        child = _FORKS.Process(target=_run, args=(command, cwd, dict(os.environ), streams))
        child.start()
        child.join()
        return CompletedProcess(command, child.exitcode, *(path.read_text() for path in streams))


def _run(command, cwd, environment, streams):
    for number, path in enumerate(streams, start=1):
        os.dup2(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND), number)
    os.chdir(cwd or ".")
    os.environ.clear()
    os.environ.update(environment)
    sys.orig_argv, sys.argv = command, ["-m", *command[3:]]
    sys.path.insert(0, str(Path.cwd()))
    runpy.run_module(command[2], run_name="__main__", alter_sys=True)
