"""The harness's switches and sizes. `conf/harness/plain.yaml` says what each key means."""

from typing import Annotated

from msgspec import Meta

from smartsearch.base._settings import Count, Positive, Settings


class GuardSettings(Settings, frozen=True):
    calls: Count | None = None
    tokens: Count | None = None
    seconds: Positive | None = None
    cost: Positive | None = None
    same_document: Count | None = None
    same_domain: Count | None = None
    stale_turns: Count | None = None


class ScrapeSettings(Settings, frozen=True):
    enabled: bool
    summary: bool
    max_mb: Positive
    seconds: Positive


class HarnessSettings(Settings, frozen=True):
    termination: bool
    evidence: bool
    paging: bool
    rescue: bool
    review: bool
    dual: bool
    samples: Count
    discard_all: bool
    retries: Annotated[int, Meta(ge=0)]
    first_pass: bool
    guards: GuardSettings
    scrape: ScrapeSettings
    answer_tokens: Count
    parallel_calls: Count
    shown: Count
    long_extracts: Count
    long_words: Count
    short_words: Count
    window_words: Count
    reranker: str | None
    depth: Count
    dual_weight: Positive
    dual_encoder: str | None
    temperature: Positive
    top_p: Annotated[float, Meta(gt=0, le=1)]
    notes: bool = False

    @property
    def manages_context(self) -> bool:
        return self.discard_all or self.notes or self.retries > 0

    @property
    def is_plain(self) -> bool:
        """Whether every switch is off, so that the agent runs as it was trained."""
        switches = (self.termination, self.evidence, self.paging, self.rescue, self.review)
        extras = (self.dual, self.manages_context, self.first_pass, self.scrape.enabled)
        has_guards = self.guards != GuardSettings()
        return not (any(switches) or any(extras) or has_guards or self.samples > 1)
