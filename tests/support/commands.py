"""Runs commands as a user does, and builds their parts as a command does."""

import json
import os
import subprocess
import sys
from functools import partial
from pathlib import Path

import cloudpickle

from rewriter import Replayer
from smartsearch.agent.harness._assembly import training_agent
from stages import _build as build
from stages import rl
from stages._cli.loading import load_config
from stages._loaded import Loaded

from support.forking import run_forked

# For a command that imports a plugin from `support`.
PYTHONPATH = os.pathsep.join(map(str, Path(__file__).parents[1:3]))


def attempt(module, *overrides, env=None, cwd=None):
    """Libraries read their variables as they are imported, so with an `env` it starts afresh."""
    command = [sys.executable, "-m", module, *map(str, overrides)]
    if env is None:
        return run_forked(command, cwd)
    environment = {**os.environ, **env}
    return subprocess.run(command, capture_output=True, text=True, env=environment, cwd=cwd)


def run(module, *overrides, **options):
    """What a command prints, which must succeed."""
    done = attempt(module, *overrides, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def refusal(module, *overrides, **options):
    """What a command says, which must fail without a traceback."""
    done = attempt(module, *overrides, **options)
    assert done.returncode != 0, done.stdout
    assert "Traceback" not in done.stderr
    return done.stderr


def read_json(path):
    return json.loads(path.read_text())


def read_json_lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


class Built:
    """A config with what is loaded. Each of `build`'s functions is a method that is given both."""

    def __init__(self, config):
        self.config, self.loaded = config, Loaded.of(config)

    def __getattr__(self, name):
        return partial(getattr(build, name), self.config, self.loaded)

    def policy(self, model):
        return model.policy(self.config.agent, self.config.seed)

    def agent(self, policy):
        return self.method().agent(policy)

    def teacher(self, questions):
        """The teacher as an agent."""
        config = self.config
        policy = build.teacher(config, self.loaded, questions).policy(config.agent, config.seed)
        student = None if config.agent.context == "keep" else self.model(config.model.path)
        return training_agent(policy, self.tools(), config.agent, student)

    def replayer(self, model):
        rewriter = self.rewriter(self.data().splits.train)
        return Replayer(self.agent(self.policy(model)), self.grader(), rewriter)

    def recipe(self):
        questions = self.data().splits.train
        repairs = self.config.rl.branches
        method = self.repairing_method(questions, False) if repairs else self.method()
        return rl.make_recipe(self.config, method, questions)

    def rollouts(self, model):
        """As the trainer's process builds them, from a pickled recipe."""
        return pickled(self.recipe()).rollouts(self.policy(model))


def pickled(value):
    return cloudpickle.loads(cloudpickle.dumps(value))


def built_and_model(model_folder, *overrides):
    built = Built(load_config("pipeline", overrides))
    return built, built.model(str(model_folder))
