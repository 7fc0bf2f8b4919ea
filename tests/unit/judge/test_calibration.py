import math
import random

import pytest

from judge import Assessment, _statistics
from judge._calibration import Calibration
from smartsearch.records import Aspect, Passage

from support import logs
from support.commands import read_json, read_json_lines, refusal, run
from support.endpoints import completion
from support.records import write_rows


def said(answered, needed):
    return Assessment.of(Aspect(answered > 0.5, answered), Aspect(needed > 0.5, needed))


@pytest.mark.parametrize("seed", range(3))
def test_labels_of_usefulness_alone_move_the_aspect_that_was_too_lenient(seed):
    chance = random.Random(seed)
    odds = [(chance.random(), chance.random()) for _ in range(400)]
    fit = Calibration.fit("j", [a > 0.8 and n > 0.5 for a, n in odds], [said(*o) for o in odds])
    moved, kept = fit.apply(said(0.7, 0.65)), fit.apply(said(0.9, 0.65))
    assert (moved.useful, moved.answered.holds, moved.needed.holds) == (False, False, True)
    assert kept.useful
    assert kept.probability == pytest.approx(kept.answered.probability * kept.needed.probability)


def test_a_few_contrary_labels_do_not_turn_a_judge_upside_down():
    fit = Calibration.fit("j", [True, False], [Assessment(False, 0.0), Assessment(True, 1.0)])
    low, high = (fit.apply(Assessment(p > 0.5, p)).probability for p in (0.0, 1.0))
    assert low <= high


def test_the_gain_is_paired():
    labels, questions = [True, False] * 20, [str(n // 2) for n in range(40)]
    noisy = [True] * 10 + labels[10:]
    low, high = _statistics.kappa_gain(labels, noisy, noisy, questions)
    assert (low, high) == pytest.approx((-0.278, 0.278), abs=1e-3)  # Alike on 20, not for sure.
    low, high = _statistics.kappa_gain(labels, noisy, labels, questions)
    assert 0 < low < 0.25 < high


def test_a_lenient_judge_is_fitted_to_a_sheet_and_then_serves_other_commands(server, tmp_path):
    searches = [(word, Passage(word, word, f"{word} results")) for word in ("sound", "feeble")]
    rows = [{"id": n, "question": f"Q{n}", **logs.chat(searches=searches)} for n in range(12)]
    sheet = tmp_path / "sheet.csv"
    sheet.write_text(
        "trajectory,round,useful\n" + "".join(f"{n},1,y\n{n},2,n\n" for n in range(12))
    )

    def respond(body):
        yes = 0.7 if "feeble" in str(body) else 0.99
        return completion("Yes", odds={"Yes": math.log(yes), "No": math.log(1 - yes)})

    server.respond = respond
    traces = f"traces={write_rows(tmp_path / 'log.jsonl', *rows)}"
    settings = (traces, f"run_dir={tmp_path}", *server.settings("judge"))
    assert "it is better" in run("judge.calibrate", *settings, f"sheets=[{sheet}]")
    path = tmp_path / "calibration.json"
    assert [score["kappa"] for score in read_json(path)["held_out"].values()] == [0, 1]

    run("judge.grade", *settings, f"judge.calibration={path}")
    assert [v["useful"] for v in read_json_lines(tmp_path / "verdicts.jsonl")] == [True, False] * 12
    other = refusal("judge.grade", *settings, f"judge.calibration={path}", "judge.model=other")
    assert "this is endpoint (other)" in other
    sheet.write_text("trajectory,round,useful\n" + "".join(f"{n},1,y\n" for n in range(12)))
    assert "some of no" in refusal("judge.calibrate", *settings, f"sheets=[{sheet}]")
