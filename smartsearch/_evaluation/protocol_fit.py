"""Notices a model that is run under the wrong protocol, which loses its score with no error."""

from collections.abc import Iterable

from smartsearch._records.trajectory import Trajectory

_LEAST_VALID = 0.5


def doubt_protocol(trajectories: Iterable[Trajectory], protocol: str | None) -> str | None:
    """A warning where most trajectories break the format. An endpoint has no protocol."""
    broken = [any(not turn.well_formed for turn in t.turns) for t in trajectories]
    if sum(broken) <= _LEAST_VALID * len(broken):
        return None
    if protocol is None:
        return (
            f"{sum(broken)} of {len(broken)} trajectories break the format, so this score may say "
            "little about the model. Check that the server parses its tool calls, or try "
            "policy.native_tools=false."
        )
    other = "search_r1" if protocol == "smartsearch" else "smartsearch"
    return (
        f"{sum(broken)} of {len(broken)} trajectories break the {protocol} protocol's format, so "
        f"this score may say little about the model. If it was trained with other tags, try "
        f"model.protocol={other}, and give its own prompt in model.prompt=FILE."
    )
