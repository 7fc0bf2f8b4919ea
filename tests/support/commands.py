"""Runs commands as a user does, and builds their parts as a command does."""

import json
import os
import subprocess
import sys
from pathlib import Path

from stages._wiring.loading import load_config
from stages._wiring.models import Model
from stages._wiring.parts import Parts

# For a command that imports a plugin from `support`.
PYTHONPATH = os.pathsep.join(map(str, Path(__file__).parents[1:3]))


def attempt(module, *overrides, env=None, cwd=None):
    command = [sys.executable, "-m", module, *map(str, overrides)]
    environment = {**os.environ, **(env or {})}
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


def parts_and_model(model_folder, *overrides):
    config = load_config("pipeline", overrides)
    return Parts(config), Model(str(model_folder), config)
