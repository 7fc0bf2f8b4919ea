import os

import numpy as np

from smartsearch.retrieval import _onnx_encoder as onnx_encoder
from smartsearch.retrieval._encoder import Encoder

TEXTS = ["Who?", "灯塔在哪里", "word " * 700, "A query of a middling length, with a comma."]
E5 = Encoder("intfloat/e5-small-v2", max_tokens=64)


def test_an_export_gives_pytorchs_vectors_and_is_made_once(tmp_path, monkeypatch):
    monkeypatch.delenv("ORT_DISABLE_TELEMETRY", raising=False)
    onnx_encoder.on_onnx(E5, tmp_path)
    monkeypatch.setattr(onnx_encoder, "_export", None)
    exported = onnx_encoder.on_onnx(E5, tmp_path)
    assert isinstance(exported, onnx_encoder.OnnxEncoder)
    np.testing.assert_allclose(exported.queries(TEXTS), E5.queries(TEXTS), atol=1e-5)
    assert os.environ["ORT_DISABLE_TELEMETRY"] == "1"


def test_an_encoder_that_cannot_be_exported_stays_as_it_is(tmp_path):
    (tmp_path / "encoders").touch()
    assert onnx_encoder.on_onnx(E5, tmp_path) is E5
