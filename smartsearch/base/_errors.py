"""The failures that SmartSearch expects. Any other exception is a bug."""


class SmartSearchError(Exception):
    """A problem that the user can fix. Commands print its message, without a traceback."""


class OutageError(SmartSearchError):
    """A service did not answer. It is retried and counted, and never becomes a result."""

    retry_after: float | None = None  # The seconds that the service asked for.


class UnreadableError(OutageError):
    """A model gave no usable reply to one request, and asking again would not help."""


class TooLongError(UnreadableError):
    """A request overflows the model's context."""


class FilteredError(UnreadableError):
    """A server's content filter refused one request."""


class RefusedQueryError(SmartSearchError):
    """A search service turned down one query, and would do so again."""


class ToolError(SmartSearchError):
    """A tool cannot serve one call. The message is for the model, and the agent goes on."""


class NothingToTrainOnError(SmartSearchError):
    """A filter let nothing through."""
