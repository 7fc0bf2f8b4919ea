"""Fits a judge to the labels of a filled sheet, and says what that gains on other questions."""

from stages._calibrating import main
from stages._cli.command import run_command

if __name__ == "__main__":
    run_command("calibrate", main, "writes")
