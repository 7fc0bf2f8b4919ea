"""Counts the failures of a service, and stops the run when they are too many."""

import logging
from collections.abc import Awaitable, Callable
from typing import TypeVar

from smartsearch._errors import FilteredError, OutageError, SmartSearchError

Result = TypeVar("Result")
_log = logging.getLogger(__name__)
# A rate over fewer calls than this says little, so one early failure does not stop a run.
_LEAST_CALLS = 20


class OutageMeter:
    def __init__(self, service: str, max_rate: float) -> None:
        self._service = service
        self._max_rate = max_rate
        self.calls = 0
        self.failures = 0

    async def retry(self, attempt: Callable[[], Awaitable[Result]]) -> Result:
        """Repeats `attempt` after each outage, for as long as the rate allows."""
        while True:
            try:
                result = await attempt()
            except FilteredError:
                raise
            except OutageError as error:
                self.failed(error)
            else:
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
