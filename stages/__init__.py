"""SmartSearch's commands, each run as `smartsearch <name>` or `python -m stages.<name>`."""

from stages._cli.catalog import answer_module_help

answer_module_help()  # Here, because a command's own imports take a second.
