"""The one retry, and the count of failures that stops a run when they are too many."""

import logging
import math
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

import tenacity

from smartsearch.base import OutageError, SmartSearchError, UnreadableError
from smartsearch.base._errors import FilteredError
from smartsearch.base._parts import PickledAfresh

Result = TypeVar("Result")
_log = logging.getLogger(__name__)
# A rate over fewer calls than this says little, so one early failure does not stop a run.
_LEAST_CALLS = 20
_BACK_OFF = tenacity.wait_exponential(0.25, max=8) + tenacity.wait_random(0, 0.25)
_LONGEST_WAIT = 60


async def retry(
    attempt: Callable[[], Awaitable[Result]],
    tries: float = math.inf,
    seconds: float = math.inf,
    on_failure: Callable[[OutageError], None] = lambda _: None,
    final: type[OutageError] = UnreadableError,
) -> Result:
    """Repeat `attempt` through an outage, until it has had its `tries` or its `seconds`.

    An error of the kind `final` is raised at once. `on_failure` is called before each pause.
    """

    def wait(state: Any) -> float:
        asked = state.outcome.exception().retry_after
        pause = _BACK_OFF(state) if asked is None else min(asked, _LONGEST_WAIT)
        return float(min(pause, max(0, seconds - state.seconds_since_start)))

    def stop(state: Any) -> bool:
        return bool(state.attempt_number >= tries or state.seconds_since_start >= seconds)

    def before_sleep(state: Any) -> None:
        on_failure(state.outcome.exception())

    async def once() -> Result:  # tenacity awaits an `async def`, but not a lambda's result.
        return await attempt()

    is_outage = tenacity.retry_if_exception(
        lambda error: isinstance(error, OutageError) and not isinstance(error, final)
    )
    retrying = tenacity.AsyncRetrying(
        wait=wait, stop=stop, retry=is_outage, before_sleep=before_sleep, reraise=True
    )
    result: Result = await retrying(once)
    return result


class OutageMeter(PickledAfresh):
    """Counts a service's calls and failures, and stops the run once they pass `max_rate`."""

    def __init__(self, service: str, max_rate: float = 0.1) -> None:
        self._service = service
        self._max_rate = max_rate
        self.calls = 0
        self.failures = 0

    async def retry(self, attempt: Callable[[], Awaitable[Result]]) -> Result:
        """Repeat `attempt` after each outage, for as long as the rate allows."""
        result = await retry(attempt, on_failure=self.failed, final=FilteredError)
        self.succeeded()
        return result

    def succeeded(self) -> None:
        self.calls += 1

    def failed(self, error: SmartSearchError) -> None:
        self.calls += 1
        _log.warning("%s failed: %s", self._service, error)
        if isinstance(error, FilteredError):  # It says nothing of the service's health.
            return
        self.failures += 1
        if self.failures > self._max_rate * max(self.calls, _LEAST_CALLS):
            raise SmartSearchError(
                f"{self._service} failed {self.failures} times in {self.calls}, which is past "
                f"max_outage_rate={self._max_rate}. The last failure: {error}\n"
                "Finished work is kept: the same command resumes."
            ) from error
