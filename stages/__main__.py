"""The `smartsearch` command, which is also `python -m stages`."""

import runpy
import sys
from difflib import get_close_matches
from importlib.metadata import version

from stages._cli.catalog import COMMANDS, overview


def main() -> None:
    typed, *rest = sys.argv[1:] or ["--help"]
    if typed in ("--help", "-h", "help"):
        print(overview())
        return
    if typed in ("--version", "-V", "version"):
        print(f"smartsearch {version('smartsearch')}")
        return
    name = typed.rpartition(".")[2].replace("-", "_")
    command = COMMANDS.get(name)
    if command is None:
        similar = get_close_matches(name, COMMANDS, 1)
        guess = f" Did you mean {similar[0]}?" if similar else ""
        sys.exit(f"{overview()}\n\nError: there is no command {typed!r}.{guess}")
    command.answer_help()
    sys.argv[1:] = rest
    # As under `python -m`, a user's own plugins are found in the working folder. Ours come first.
    sys.path.append("")
    runpy.run_module(command.module, run_name="__main__", alter_sys=True)


if __name__ == "__main__":
    main()
