"""The work of `judge.calibrate`."""

from judge import _statistics
from judge._calibration import Calibration
from smartsearch.base import SmartSearchError, say
from smartsearch.runs._stored import save_report
from stages import _build as build
from stages._agreement import rated_traces, read_people, run_judge
from stages._display import show_agreements
from stages._experiment import Experiment

_LEAST_QUESTIONS = 5


def main(experiment: Experiment) -> None:
    config, kind = experiment.config, experiment.config.judge.kind
    if not (config.sheets and config.traces):
        raise SmartSearchError(
            "Give a filled sheet in sheets=[a.csv], and the traces= that judge.agreement exported "
            "it from."
        )
    if config.judge.calibration:
        raise SmartSearchError("This judge is calibrated already. Set judge.calibration=null.")
    logs = build.logs(config, experiment.loaded)
    raters = read_people(config.sheets, logs)["useful"]
    rated = rated_traces({"useful": raters}, logs.traces)
    judged = run_judge(experiment, kind, rated) if rated else {}
    rows = [
        (rating.useful, *judged[key])
        for ratings in raters.values()
        for key, rating in sorted(ratings.items())
        if rating.useful is not None and key in judged and not judged[key][1].unjudged
    ]
    labels, verdicts = [label for label, _, _ in rows], [verdict for _, _, verdict in rows]
    questions = [trace.question.id for _, trace, _ in rows]
    novel = [n for n, verdict in enumerate(verdicts) if verdict.novel]
    if len({questions[n] for n in novel}) < _LEAST_QUESTIONS or len({labels[n] for n in novel}) < 2:
        raise SmartSearchError(
            f"{len(novel)} ratings are of novel rounds in these traces. A fit needs some of yes "
            f"and some of no, on {_LEAST_QUESTIONS} questions or more."
        )

    def fit(leaving_out: set[int]) -> Calibration:
        """The novelty rule has the last word on a repeat, so those teach the judge nothing."""
        seen = [n for n in novel if n not in leaving_out]
        name = build.judge_name(config, kind)
        return Calibration.fit(name, [labels[n] for n in seen], [verdicts[n] for n in seen])

    before, after = [verdict.good for verdict in verdicts], [False] * len(rows)
    for _, held_out in _statistics.folds([questions[n] for n in novel]):
        calibration = fit(chosen := {novel[place] for place in held_out})
        for n in chosen:
            after[n] = calibration.apply(verdicts[n]).useful

    said = {"as it was": before, "calibrated": after}
    scores = {name: _statistics.measure(labels, own, questions) for name, own in said.items()}
    show_agreements(f"people against {kind}", scores)
    low, high = interval = _statistics.kappa_gain(labels, before, after, questions)
    gain = (scores["calibrated"].kappa or 0) - (scores["as it was"].kappa or 0)
    outcome = "better" if low > 0 else "worse" if high < 0 else "not clearly different"
    say(f"On held-out questions it is {outcome}: kappa {gain:+.3f} [{low:+.2f}, {high:+.2f}].")
    final = fit(set())
    content = {"format": final.format, "judge": final.judge, "lines": final.lines}
    content |= {"held_out": scores, "kappa_gain": gain, "interval": interval}
    path = save_report(experiment.run.folder / "calibration.json", content)
    say(f"To use it in any command, add judge.calibration={path} to this judge's settings.")
