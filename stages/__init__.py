"""SmartSearch's commands, each run as `smartsearch <name>` or `python -m stages.<name>`."""
