"""The run folder: it records what was run, and skips or resumes each step."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import Any, Final, Literal, TypeVar

from filelock import FileLock

from smartsearch.base import progress, say
from smartsearch.base._parts import key_of
from smartsearch.runs._migration import released_key
from smartsearch.runs._outages import OutageMeter
from smartsearch.runs._record_file import Record, RecordFile
from smartsearch.runs._record_step import RecordStep
from smartsearch.runs._step import CachedStep, read_manifest

Stage = Literal["sft", "dpo", "rl"]
STAGES: Final[tuple[Stage, ...]] = ("sft", "dpo", "rl")
Item = TypeVar("Item")
Result = TypeVar("Result")


class Run:
    """A run's folder, which stores each step's work, and skips or resumes what it already has.

    Finished steps on equal inputs are copied from the run `earlier`, and from the jobs in `sweep`.
    """

    def __init__(
        self,
        folder: str | Path,
        earlier: Path | None = None,
        in_flight: int = 64,
        max_outage_rate: float = 0.1,
        sweep: Path | None = None,
    ) -> None:
        self.folder = Path(folder).expanduser()
        self.earlier = earlier
        self._sweep = sweep
        self._in_flight = in_flight
        self._max_outage_rate = max_outage_rate
        # One loop for the whole run, because HTTP clients stay tied to the first that they meet.
        self._runner = asyncio.Runner()

    def wait(self, work: Coroutine[Any, Any, Result]) -> Result:
        """Run a coroutine to its end, on the run's event loop."""
        return self._runner.run(work)

    def close(self) -> None:
        self._runner.close()

    @contextmanager
    def step(
        self, name: str, inputs: object, before_replacing: Callable[[], None] = lambda: None
    ) -> Iterator[CachedStep]:
        """Yield the step of this name, which is already finished if any known run has done it.

        Of a sweep's jobs that need the same step, one does it while the others wait.
        `before_replacing` is called before another run's result replaces this one's.
        """
        key = key_of(inputs)
        step = CachedStep(self.folder / name, key, released_key(name, key))
        with self._lock(name, step.key):
            source = None if step.finished else next(filter(step.made, self._places(name)), None)
            manifest = read_manifest(source) if source else None
            if source and manifest:
                step.key = manifest.key  # A model's own key covers its manifest.
                step.fill_from(source)
                before_replacing()
                step.publish(**manifest.result)
            yield step

    def _places(self, name: str) -> list[Path]:
        """Return the step's folder in this run, the earlier run, and each of the sweep's jobs."""
        jobs = sorted(self._sweep.glob("[!.]*/")) if self._sweep else []
        return [run / name for run in dict.fromkeys((self.folder, self.earlier, *jobs)) if run]

    def _lock(self, name: str, key: str) -> AbstractContextManager[object]:
        if self._sweep is None:
            return nullcontext()
        return FileLock(self._sweep / ".locks" / f"{Path(name).name}-{key}")

    def records(
        self,
        name: str,
        inputs: object,
        kind: type[Record],
        items: Mapping[str, Item],
        produce: Callable[[Item], Awaitable[Record]],
        is_whole: Callable[[Record], bool] | None = None,
    ) -> RecordFile[Record]:
        """Return one record for each item. Those not yet stored are produced concurrently."""
        inputs = key_of(inputs)
        released = released_key(name, inputs)
        step = RecordStep(self.folder / name, inputs, kind, items, is_whole, released)
        label = name.lstrip(".")
        with self._lock(name, step.key):
            records = step.finished()
            if records is not None:
                say(f"{label}: already done")
                return records
            records = step.open(self._places(name))
            missing = step.missing(records)
            if not missing:
                say(f"{label}: already done")
                return step.publish(records=len(records), outages=0)
            outages = OutageMeter(label, self._max_outage_rate)
            with progress(label, len(items), len(items) - len(missing)) as advance:

                async def make(key: str) -> None:
                    record = await outages.retry(lambda: produce(items[key]))
                    records.append(key, record, step.origins[key])
                    advance(1)

                self.wait(self._each(missing, make))
            if outages.failures:
                say(f"{label}: {outages.failures} outages were retried")
            return step.publish(records=len(records), outages=outages.failures)

    async def _each(self, keys: Iterable[str], make: Callable[[str], Awaitable[None]]) -> None:
        """Call `make` on each key, with at most `in_flight` calls running at once."""
        queue = iter(keys)

        async def work() -> None:
            for key in queue:
                await make(key)

        workers = [asyncio.create_task(work()) for _ in range(self._in_flight)]
        try:
            await asyncio.gather(*workers)
        finally:
            for worker in workers:
                worker.cancel()
