"""Checks a model's chat template on a made-up trajectory, before any training relies on it."""

from collections.abc import Iterator
from itertools import compress

from smartsearch.agent._model import Model
from smartsearch.agent._renderer import Renderer
from smartsearch.agent._tags import QUESTION
from smartsearch.llm import Sample
from smartsearch.records import Observation, Passage, ToolCall, Trajectory, Turn

_QUESTION = "Who built the mill"
_REPLIES = {"owner of the mill": "Ada Moss owns it", "father of Ada": "Her father put it up"}
_ANSWER = "Tom Moss"


def template_faults(model: Model) -> Iterator[str]:
    """Yield each way in which the model would be taught the wrong thing. No weights are loaded."""
    faults = [*_lost_text(model), *_misread_turns(model.renderer)]
    for fault in dict.fromkeys(faults):
        yield (
            f"With model.protocol={model.spec.name}, the chat template of {model.path} {fault}. "
            "Try another model.protocol, or other instructions in model.prompt."
        )


def _probe_turns() -> list[Turn]:
    searches = [
        Turn("I must look.", (ToolCall.search(query),), observations=(_found(reply),))
        for query, reply in _REPLIES.items()
    ]
    return [*searches, Turn("I know.", answer=_ANSWER)]


def _found(text: str) -> Observation:
    return Observation((Passage("probe", "Mill", text),))


def _lost_text(model: Model) -> Iterator[str]:
    """Describe what the model should read and does not, and what is trained and should not be."""
    probe = Trajectory("probe", "probe", _QUESTION, tuple(_probe_turns()))
    sequence = model.renderer.training_sequences(probe)[-1]
    whole = model.tokenizer.decode(sequence.ids)
    trained = model.tokenizer.decode(list(compress(sequence.ids, sequence.mask)))
    # A tokenizer may normalize text, which is no fault of the template's.
    instructions = model.tokenizer.decode(model.tokenizer.encode(model.spec.instructions))
    if not all(_holds(whole, part) for part in instructions.split(QUESTION)):
        yield "drops or changes the instructions"
    if not _holds(whole, _QUESTION):
        yield "drops the question"
    for reply in _REPLIES.values():
        if not _holds(whole, reply):
            yield "drops a tool's reply"
        if _holds(trained, reply):
            yield "puts a tool's reply among the trained tokens"


def _misread_turns(renderer: Renderer) -> Iterator[str]:
    """Write each turn as SFT teaches it, and read it back as if the model had sampled it."""
    before = Trajectory("probe", "probe", _QUESTION)
    for turn in _probe_turns():
        known = len(renderer.context(before).ids)
        ids = renderer.training_sequences(before.then(turn))[-1].ids[known:]
        read = renderer.read(before, Sample(tuple(ids), ()))
        if not read.well_formed or (read.calls, read.answer) != (turn.calls, turn.answer):
            yield f"writes {'a search' if turn.calls else 'an answer'} that cannot be read back"
        before = before.then(turn)


def _holds(text: str, part: str) -> bool:
    """Return whether `part` is in the text. Templates and tokenizers may change the spaces."""
    return "".join(part.split()) in "".join(text.split())
