import re
import shlex
from importlib import import_module
from pathlib import Path

import pytest
from hydra.core.override_parser.overrides_parser import OverridesParser

from smartsearch.data._predictions import PREDICTION_COLUMNS
from smartsearch.data._questions import QUESTION_COLUMNS
from smartsearch.retrieval._corpus import PASSAGE_COLUMNS
from stages._cli import catalog
from stages._cli.loading import load_config
from stages._cli.overrides import quote_text

ROOT = Path(__file__).parents[2]
PAGES = {
    page: page.read_text() for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md")))
}
MANUAL = "\n".join(PAGES.values()).replace("\\\n", " ")
for command in catalog.COMMANDS.values():
    MANUAL = MANUAL.replace(f"smartsearch {command.name} ", f"python -m {command.module} ")
COMMANDS = sorted(set(re.findall(r"python -m ((?:stages|judge)\.[^`\n]*)", MANUAL)))


def first_of_a_sweep(override):
    parsed = OverridesParser.create().parse_override(quote_text(override))
    return override.partition(",")[0] if parsed.is_sweep_override() else override


@pytest.mark.parametrize("command", COMMANDS)
def test_each_command_in_the_docs_resolves(command):
    module, *words = shlex.split(command.replace("=URL", "=http://localhost/v1"), comments=True)
    assert (ROOT / f"{module.replace('.', '/')}.py").is_file()
    overrides = [first_of_a_sweep(word) for word in words if word != "-m"]
    assert load_config(module.partition(".")[2], overrides).run_dir


def test_each_link_and_script_in_the_docs_is_there():
    for page, text in PAGES.items():
        for link in re.findall(r"\]\((?!https:)([^)]+)\)", text):
            name, _, anchor = link.partition("#")
            target = (page.parent / name).resolve() if name else page
            assert target.exists(), link
            if anchor:
                headings = re.findall(r"(?m)^#+ (.+)", PAGES[target].lower())
                assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings], (
                    link
                )
    assert all((ROOT / script).is_file() for script in re.findall(r"scripts/\w+\.\w+", MANUAL))


def test_the_docs_list_the_public_names_and_the_usual_columns():
    faces = ("records", "llm", "retrieval", "agent", "logs", "train", "data", "evaluation", "runs")
    packages = ("smartsearch", "judge", "rewriter", "reporting")
    for package in (*packages, *(f"smartsearch.{name}" for name in faces)):
        (listed,) = re.findall(rf"(?m)^\| `{package}` \|(.*)", PAGES[ROOT / "docs/extending.md"])
        assert sorted(re.findall(r"\w+", listed)) == sorted(import_module(package).__all__)
    for columns in (QUESTION_COLUMNS, PASSAGE_COLUMNS, PREDICTION_COLUMNS):
        for column in ("id", *columns.needed):
            assert ", ".join(f"`{name}`" for name in columns.usual[column]) in MANUAL
