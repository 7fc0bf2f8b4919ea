"""Audits any agent's logs, with no training: a verdict for each query, and what to fix first."""

from stages._auditing import main
from stages._cli.command import run_command

if __name__ == "__main__":
    run_command("grade", main, "writes")
