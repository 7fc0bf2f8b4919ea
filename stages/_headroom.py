"""Says after SFT how much better queries could add, before stages 2 and 3 are paid for."""

import dataclasses
from statistics import fmean

from smartsearch.agent import Model
from smartsearch.base import SmartSearchError, say, seeded_sample
from smartsearch.evaluation._intervals import paired_difference
from smartsearch.evaluation._outcomes import answer_outcome
from smartsearch.records import Graded, Question, Trajectory
from stages import _build as build
from stages._display import signed
from stages._experiment import Experiment


def show_headroom(experiment: Experiment, model: Model) -> None:
    """EM on validation questions with each bad query repaired as it happens, against EM without."""
    config = experiment.config
    valid = seeded_sample(experiment.data.splits.valid, config.sft.headroom_questions, config.seed)
    if not valid or not config.judge.rounds:
        return
    try:
        plain, mended = _scores(experiment, model, valid)
    except SmartSearchError as error:  # Stage 1 needs no rewriter, and from logs no retriever.
        say(f"The headroom was not measured. {error}", "yellow")
        return
    finally:
        model.unload()
    gain = paired_difference(plain, mended)
    say(
        f"Headroom: {signed(gain)}. On {gain.n} validation questions EM is {fmean(plain):.3f}, "
        f"and {fmean(mended):.3f} with each bad query repaired as it happens."
    )
    if gain.is_clear and gain.mean > 0:
        say("  That is what stages 2 and 3 could add by teaching this rewriter's queries.")
    else:
        say("  Repairs make no clear gain here, so expect little from stages 2 and 3.")


def _scores(experiment: Experiment, model: Model, valid: list[Question]) -> list[list[float]]:
    config, loaded = experiment.config, experiment.loaded
    build.prepare_search(config, loaded)
    method = experiment.repairing_method(valid)
    greedy = dataclasses.replace(model.policy(config.agent), temperature=0)
    # A rewriter's thought could do the reading for the policy, so it gives queries alone.
    replayer = dataclasses.replace(method.replayer(greedy), whole_turns=False)

    async def try_out(question: Question) -> list[Graded]:
        start = Trajectory.start(question, "headroom")
        plain = (await replayer.roll_out(question, start, branches=0)).original
        return [plain, await replayer.mend(question, plain)]

    by_id = {question.id: question for question in valid}
    inputs = (model, method)
    pairs = experiment.run.records("sft/headroom", inputs, list[Graded], by_id, try_out)
    sides = zip(*([graded.trajectory for graded in pair] for pair in pairs), strict=True)
    return [[answer_outcome(by_id[t.question_id], t.answer or "").em for t in s] for s in sides]
