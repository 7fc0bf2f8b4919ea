import shutil
import subprocess
import sys
from pathlib import Path
from zipfile import ZipFile

import pytest

from support.commands import read_json, run

ROOT = Path(__file__).parents[2]
PACKAGES = ("conf", "judge", "reporting", "rewriter", "smartsearch", "stages")


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """A wheel's content. It is built from a copy, which keeps `build/` out of the checkout."""
    source, site = tmp_path_factory.mktemp("source"), tmp_path_factory.mktemp("site")
    for name in PACKAGES:
        shutil.copytree(ROOT / name, source / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, source)
    offline = ("--no-deps", "--no-index", "--no-build-isolation", "--disable-pip-version-check")
    subprocess.run([sys.executable, "-m", "pip", "wheel", *offline, "."], cwd=source, check=True)
    with ZipFile(next(source.glob("*.whl"))) as wheel:
        wheel.extractall(site)
    return source, site


def files_in(folder):
    paths = (path for name in PACKAGES for path in (folder / name).rglob("*"))
    return {path.relative_to(folder) for path in paths if path.is_file()}


def test_the_wheel_holds_every_config_and_template(installed):
    source, site = installed
    assert files_in(site) == files_in(source)


@pytest.mark.slow
def test_the_wheel_runs_a_users_experiment_in_another_folder(
    installed, careless_model, riddle_settings, tmp_path
):
    (tmp_path / "conf/exp").mkdir(parents=True)
    (tmp_path / "conf/exp/mine.yaml").write_text(
        "# @package _global_\ndefaults: [/exp/quickstart]\nname: mine\n"
    )
    place = {"cwd": tmp_path, "env": {"PYTHONPATH": str(installed[1])}}
    settings = [setting.replace("=quickstart", "=mine") for setting in riddle_settings]
    assert str(installed[1] / "conf") in run("stages.check", "--info", "searchpath", **place)
    run("stages.evaluate", *settings, f"model.path={careless_model}", **place)
    run("stages.report", "run_dir=runs/mine", *settings, **place)
    assert read_json(tmp_path / "runs/mine/metrics.json")["model"]["n"] == 4
    assert "The garden plays the tuba." in (tmp_path / "runs/mine/report.html").read_text()
