"""`smartsearch calibrate`: fits a judge to people's labels, and says what that gains."""

from judge import fit_calibration, rated_traces, read_people, show_agreements
from smartsearch.base import SmartSearchError, say
from smartsearch.runs import save_report
from stages import _build as build
from stages._agreement import run_judge
from stages._config import CalibrateCommand
from stages._experiment import Experiment


def main(experiment: Experiment[CalibrateCommand]) -> None:
    config = experiment.config
    kind = config.judge.kind
    if not (config.sheets and config.traces):
        raise SmartSearchError(
            "Give a filled sheet in sheets=[a.csv], and the traces= that "
            "`smartsearch agreement` exported it from."
        )
    if config.judge.calibration:
        raise SmartSearchError("This judge is calibrated already. Set judge.calibration=null.")
    if config.judge.second_opinion:
        raise SmartSearchError("One judge is fitted at a time. Set judge.second_opinion=null.")
    logs = build.logs(config, experiment.loaded)
    raters = read_people(config.sheets, logs)["useful"]
    rated = rated_traces({"useful": raters}, logs.traces)
    judged = run_judge(experiment, kind, rated) if rated else {}
    report = fit_calibration(build.judge_name(config, kind), raters.values(), judged)

    show_agreements(f"people against {kind}", report.held_out)
    low, high = report.interval
    outcome = "not clearly different"
    if low > 0:
        outcome = "better"
    elif high < 0:
        outcome = "worse"
    gain = f"{report.kappa_gain:+.3f} [{low:+.2f}, {high:+.2f}]"
    say(f"On held-out questions it is {outcome}: kappa {gain}.")
    path = save_report(experiment.run.folder / "calibration.json", report)
    say(f"To use it in any command, add judge.calibration={path} to this judge's settings.")
