"""A key goes only where it was meant to."""

import json

from support import riddles
from support.commands import run
from support.endpoints import scripted_server
from support.scoring import solve
from support.searching import search_service


def test_a_key_in_an_address_stays_out_of_the_run_folder(riddle_settings, tmp_path):
    api = {"method": "GET", "request": {"q": "{query}", "key": "{key}"}, "results": "hits"}
    (tmp_path / "api.yaml").write_text(json.dumps(api))
    replies = iter([(503, {"error": "s3cr3t/key"})])
    hits = {"hits": [{"id": riddles.RIGHT.id, "text": riddles.RIGHT.text}]}
    with search_service(lambda _: next(replies, (200, hits))) as service:
        retriever = (f"retriever.api={tmp_path}/api.yaml", f"retriever.url={service.url}")
        printed = run(
            "stages.evaluate",
            *(*riddle_settings, "retriever=http", *retriever, "retriever.api_key_env=MINE"),
            *("retriever_only=true", f"run_dir={tmp_path}"),
            env={"MINE": "s3cr3t/key"},
        )
    assert service.requests[0][1]["key"] == "s3cr3t/key"
    assert "s3cr3t" not in printed
    assert not any(b"s3cr3t" in f.read_bytes() for f in tmp_path.rglob("*") if f.is_file())


def test_an_inherited_key_stays_with_its_address(examined, server, tmp_path):
    trained = [*examined, "policy.api_key_env=MINE"]
    info = {"format": 1, "origin": "m", "command": "sft", "inputs": {}, "versions": {}}
    (tmp_path / "run.json").write_text(json.dumps({**info, "overrides": trained}))
    with scripted_server(solve) as other:
        for moved in ([], [f"policy.base_url={other.url}"]):
            run("stages.evaluate", f"run_dir={tmp_path}", *moved, env={"MINE": "s3cr3t"})
    assert (set(server.keys), set(other.keys)) == ({"Bearer s3cr3t"}, {None})
