import pytest

from support.commands import run
from support.endpoints import completion


@pytest.mark.parametrize(
    ("reply", "shown"),
    [
        (completion("I will look it up."), "malformed  I will look it up."),
        (completion("", reasoning_content="Let me see."), "malformed  Let me see."),
        (completion("", "length", reasoning_content="Let me"), "cut off  Let me"),
        (completion("So. <search> </search>"), "malformed  So. <search> </search>"),
    ],
)
def test_a_reply_with_no_action_is_shown(examined, server, reply, shown):
    server.respond = lambda _: reply
    assert shown in run("stages.ask", *examined, "policy=endpoint_tags", "question=Riddle 1?")
    assert "/think" not in server.bodies[-1]["messages"][0]["content"]
