"""SmartSearch's commands, each run as `smartsearch <name>` or `python -m stages.<name>`."""

from stages._cli.catalog import answer_help

answer_help()  # Here, because a command's own imports take a second.
