"""The ladder: the harness's features, switched on one at a time."""

from collections.abc import Iterator

from msgspec.structs import replace

from smartsearch.agent.harness._settings import HarnessSettings

# Each feature's settings, with the values that switch it off.
_FEATURES: dict[str, dict[str, object]] = {
    "termination": {"termination": False},
    "evidence": {"evidence": False},
    "paging": {"paging": False},
    "rescue_and_review": {"rescue": False, "review": False},
    "dual_retrieval": {"dual": False},
    "several_trajectories": {"samples": 1},
    "discard_all": {"discard_all": False},
    "retry": {"retries": 0},
    "notes": {"notes": False},
}


def rungs(top: HarnessSettings) -> Iterator[tuple[str, HarnessSettings]]:
    """Yield each rung's name and settings, from no features up to all that are on in `top`."""
    rung = top
    for switched_off in _FEATURES.values():
        rung = replace(rung, **switched_off)
    yield "0_plain", rung
    for number, (name, keys) in enumerate(_FEATURES.items(), start=1):
        higher = replace(rung, **{key: getattr(top, key) for key in keys})
        if higher != rung:
            yield f"{number}_{name}", higher
        rung = higher
