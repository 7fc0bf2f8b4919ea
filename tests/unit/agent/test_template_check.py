import shutil

import pytest

from smartsearch import SmartSearchError
from smartsearch.agent import Model, TokenSequence, template_faults
from smartsearch.base._parts import key_of
from smartsearch.train import TrainSettings
from smartsearch.train._trl import SftExample, TrlTraining, _as_keyed

from support.families import FAMILIES

TURN = "<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n"
OPENING = "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"


def with_template(model, folder, loop):
    shutil.copytree(model, folder / "model")
    (folder / "model/chat_template.jinja").write_text(loop + "{% endfor %}" + OPENING)
    return folder / "model"


@pytest.mark.parametrize(
    ("loop", "protocol", "fault"),
    [
        ("{% for m in messages if m.role != 'system' %}" + TURN, "smartsearch", "instructions"),
        (
            "{% for m in messages %}" + TURN.replace("content", "content[:90]"),
            "smartsearch",
            "instructions",
        ),
        ("{% for m in messages if m.role != 'user' %}" + TURN, "smartsearch", "the question"),
        ("{% for m in messages[:3] %}" + TURN, "native", "drops a tool's reply"),
    ],
)
def test_what_a_template_loses_is_named(untrained_model, tmp_path, loop, protocol, fault):
    model = Model(with_template(untrained_model, tmp_path, loop), protocol=protocol)
    (found,) = template_faults(model)
    assert fault in found


def test_a_template_that_raises_gives_a_message(untrained_model, tmp_path):
    loop = "{% for m in messages %}{{ raise_exception('No system role') }}"
    model = Model(with_template(untrained_model, tmp_path, loop))
    with pytest.raises(SmartSearchError, match="roles system, user: No system role"):
        list(template_faults(model))


def test_sft_keeps_its_key_where_a_turn_does_not_end_with_the_end_of_text(
    untrained_model, tmp_path
):
    (phi,) = [family for family in FAMILIES if family.name == "Phi-4-mini"]
    model = Model(phi.save(tmp_path, untrained_model))

    def training(ending):
        example = SftExample.of(TokenSequence.completing((5, 6), (7, ending)))
        return TrlTraining(model, [example], TrainSettings(), 0, 0, None)

    stored, now = (
        training(model.tokenizer.pretrained.eos_token_id),
        training(model.tokenizer.end_of_turn),
    )
    assert key_of(now) != key_of(stored) == key_of(_as_keyed(now))
