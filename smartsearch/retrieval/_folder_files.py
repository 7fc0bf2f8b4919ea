"""Lists the files of a folder that are the user's own to search, and names all the others."""

import os
import subprocess
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from pathspec import GitIgnoreSpec

from smartsearch.base import SmartSearchError, say
from smartsearch.retrieval import _markup as markup
from smartsearch.runs._step import is_step

UNSEEN = "unseen, the comments, hidden text or embedded data in these files"
STRUCK = "struck out or deleted, some text in these files"
UNREADABLE = "unreadable"
_PACKAGES = ("node_modules", "bower_components", "site-packages", "__pycache__")
# A folder with all the files of one of these is a run, an audit, an exported model or a cache.
_OUR_FOLDERS = (
    ("run.log", ".lock"),
    ("run.json", "config.yaml", "metrics.json"),
    (".smartsearch-cache",),
    ("as_trained.hashes",),
    ("cuts/CACHEDIR.TAG",),
)
# A report or a model card has this name before its suffix, and this text near its start.
_OUR_FILES = {"report": " · SmartSearch</title>", "README": "- smartsearch-model-card"}


@dataclass(frozen=True)
class Listing:
    """A folder's files to read, and the paths that are `left_out`, by the reason for it."""

    names: list[str]
    left_out: dict[str, list[str]]


def list_folder(folder: Path, is_read: Callable[[str], bool] = markup.is_document) -> Listing:
    """List a folder's documents. A link counts only if it leads to a file that is listed too."""
    root = folder.resolve()
    reasons = dict(_walk(root, _outer_rules(root)))  # An empty reason keeps the file.
    for path, reason in reasons.items():
        if not reason and not is_read(path.name):
            reasons[path] = "of a kind that is not read"
    names = []
    left_out = defaultdict(list)
    for path, reason in reasons.items():
        if not reason and reasons.get(path.resolve()) != "":
            reason = "a link to a file that is no document of this folder"
        name = _printable(path.relative_to(root).as_posix())
        if reason:
            left_out[reason].append(f"{name}/" if os.path.isdir(path) else name)  # noqa: PTH112
        else:
            names.append(name)
    return Listing(sorted(names), dict(left_out))


def name_left_out(left_out: dict[str, list[str]]) -> None:
    """Tell the user which paths were left out, and why."""
    for reason, names in left_out.items():
        if names:
            say(f"Left out, as {reason} ({len(names)}): {', '.join(names)}", "yellow")


def with_fault(folder: Path, name: str, error: SmartSearchError) -> str:
    """Return an unreadable file's name with its fault, as in `a.md (line 3: this is not ...)`."""
    fault = str(error).removeprefix(f"{folder / name}:")
    return f"{name} (line {fault})" if fault[:1].isdigit() else f"{name} ({fault.strip()})"


def _printable(name: str) -> str:
    return os.fsencode(name).decode(errors="replace")


def is_in_package(name: str) -> bool:
    return any(part in _PACKAGES or part.endswith(".egg-info") for part in Path(name).parts)


@dataclass(frozen=True)
class _GitRules:
    """What git ignores. `specs` pairs a folder with its patterns, and the first match wins."""

    specs: Sequence[tuple[Path, GitIgnoreSpec]] = ()
    tracked: frozenset[Path] = frozenset()

    def within(self, folder: Path) -> "_GitRules":
        """Return the rules that hold inside a subfolder, which may be a checkout of its own."""
        rules = _checkout_rules(folder) if (folder / ".git").exists() else self
        return _GitRules([(folder, _patterns(folder / ".gitignore")), *rules.specs], rules.tracked)

    def ignores(self, path: Path) -> bool:
        if path in self.tracked:
            return False
        for folder, spec in self.specs:
            name = path.relative_to(folder).as_posix()
            is_ignored = spec.check_file(f"{name}/" if path.is_dir() else name).include
            if is_ignored is not None:
                return is_ignored
        return False


def _checkout_rules(root: Path) -> _GitRules:
    """Return a checkout's rules beyond `.gitignore`, and the committed files that match any."""
    usual = Path(os.environ.get("XDG_CONFIG_HOME") or "~/.config", "git/ignore").expanduser()
    exclude_files = (
        _git(root, "rev-parse", "--git-path", "info/exclude") or ".git/info/exclude",
        _git(root, "config", "--path", "core.excludesFile") or usual,
    )
    names = _git(root, "ls-files", "-z", "--cached", "--ignored", "--exclude-standard")
    tracked = [root / name for name in names.split("\0") if name]
    return _GitRules(
        [(root, _patterns(root / file)) for file in exclude_files],
        frozenset(part for path in tracked for part in (path, *path.parents)),
    )


def _git(root: Path, *arguments: str) -> str:
    """Return what git prints, or nothing if it is not installed."""
    # A checkout's own config could name a monitor, which git would run.
    command = ["git", "--git-dir=.git", "-c", "core.fsmonitor=", *arguments]
    try:
        return os.fsdecode(subprocess.run(command, cwd=root, capture_output=True).stdout).strip()
    except FileNotFoundError:
        return ""


def _patterns(file: Path) -> GitIgnoreSpec:
    lines = file.read_text("utf-8-sig", "replace").splitlines() if file.is_file() else []
    spec = GitIgnoreSpec.from_lines([])
    for line in lines:
        with suppress(ValueError):  # git passes over a faulty line too.
            spec += GitIgnoreSpec.from_lines([line])
    return spec


def _outer_rules(root: Path) -> _GitRules:
    """Return the rules from above `root`, except any that ignore all of it: the user named it."""
    rules = _GitRules()
    checkouts = [folder for folder in root.parents if (folder / ".git").exists()]
    for folder in reversed(root.parents):
        if checkouts and folder.is_relative_to(checkouts[0]):
            rules = rules.within(folder)
    samples = [root / f"any document{kind}" for kind in markup.KINDS]
    kept = [spec for spec in rules.specs if not all(map(_GitRules([spec]).ignores, samples))]
    return _GitRules(kept, rules.tracked)


def _walk(folder: Path, rules: _GitRules) -> Iterator[tuple[Path, str]]:
    """Yield each file, and each folder that is not entered, with any reason to leave it out."""
    rules = rules.within(folder)
    for path in sorted(folder.iterdir()):
        reason = _why_left_out(path, rules)
        if not reason and path.is_dir():
            yield from _walk(path, rules)
        else:
            yield path, reason


def _why_left_out(path: Path, rules: _GitRules) -> str:
    if path.name.startswith((".", "~$")):  # The second is Word's lock.
        return "hidden"
    if not os.access(path, os.R_OK) or not (path.is_dir() or path.is_file()):
        return UNREADABLE
    if _printable(path.name) != path.name:
        return "named in another encoding than UTF-8"
    if path.is_dir() and path.is_symlink():
        return "a link to a folder"
    if is_in_package(path.name) or (path / "pyvenv.cfg").exists():
        return "installed packages"
    if _is_smartsearch_output(path):
        return "written by SmartSearch"
    return "ignored by git" if rules.ignores(path) else ""


def _is_smartsearch_output(path: Path) -> bool:
    """Whether SmartSearch wrote this folder or file. A run's own folder may be the one listed."""
    if path.is_dir():
        is_marked = any(all((path / name).exists() for name in names) for names in _OUR_FOLDERS)
        return is_marked or is_step(path) or is_step(path / "passages")
    mark = _OUR_FILES.get(path.name.partition(".")[0])
    with path.open("rb") as file:
        return mark is not None and mark.encode() in file.read(4096)
