"""Says after SFT how much better queries could add, before stages 2 and 3 are paid for."""

from rewriter import measure_headroom
from smartsearch.agent import Model
from smartsearch.base import SmartSearchError, say, seeded_sample
from smartsearch.evaluation import signed
from stages import _build as build
from stages._experiment import Training


def show_headroom(experiment: Training, model: Model) -> None:
    """Print the model's score on validation questions, without and with repairs of its queries."""
    config = experiment.config
    valid = seeded_sample(experiment.data.splits.valid, config.sft.headroom_questions, config.seed)
    if not valid or not config.judge.rounds:
        return
    try:
        build.prepare_search(config, experiment.loaded)
        method = experiment.repairing_method(valid)
        headroom = measure_headroom(experiment.run, model, method, valid)
    except SmartSearchError as error:  # Stage 1 needs no rewriter, and from logs no retriever.
        say(f"The headroom was not measured. {error}", "yellow")
        return
    finally:
        model.unload()
    gain = headroom.gain
    score = f"the score by {headroom.rule.name}" if headroom.rule.key else headroom.rule.title
    say(
        f"Headroom: {signed(gain)}. On {gain.n} validation questions {score} is "
        f"{headroom.plain:.3f}, and {headroom.repaired:.3f} with each bad query repaired "
        "as it happens."
    )
    if gain.is_clear and gain.mean > 0:
        say("  That is what stages 2 and 3 could add by teaching this rewriter's queries.")
    else:
        say("  Repairs make no clear gain here, so expect little from stages 2 and 3.")
