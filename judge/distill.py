"""Trains one small student to judge and rewrite as a larger judge does.

Beyond the paper: the verdict comes first, the classes are balanced, and half of the examples
withhold the gold answer.
"""

from stages._cli.command import run_command
from stages._distilling import main

if __name__ == "__main__":
    run_command("distill", main)
