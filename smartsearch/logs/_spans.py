"""Brings each tracer's spans, runs or observations into one shape: a `Span`.

All of them record a tree of calls, each with an input and an output. Only the names differ, so a
new tracer should need no more than names in the lists below.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Literal

from smartsearch.base._columns import Row
from smartsearch.logs._values import Fields, bare_name, decoded

Kind = Literal["tool", "retriever", "model", "other"]

# The fields that hold spans, or groups of them.
CONTAINERS = (
    *("resource_spans", "batches", "scope_spans", "instrumentation_library_spans"),
    *("spans", "observations", "child_runs", "child_spans", "children", "runs", "data"),
)
# The fields under which a span keeps more of its own.
_ATTRIBUTES = ("attributes", "span_attributes", "span_data", "tags", "meta", "metadata.attributes")
_TRACE = ("trace_id", "context.trace_id", "root_span_id")
_ID = ("span_id", "context.span_id", "id", "run_id")
_PARENT = ("parent_span_id", "parent_id", "parent_observation_id", "parent_run_id", "span_parents")
_START = ("start_time_unix_nano", "start_time", "started_at", "start_ns", "metrics.start")
_KIND = (
    *("openinference.span.kind", "langfuse.observation.type", "gen_ai.operation.name", "run_type"),
    *("traceloop.span.kind", "mlflow.span_type", "ai.operation_id", "span_type", "span.kind"),
    *("span_kind", "type", "kind"),
)
_TOOL = ("gen_ai.tool.name", "tool.name", "ai.tool_call.name")
_CALL_ID = ("gen_ai.tool.call.id", "tool_call.id", "ai.tool_call.id")
_INPUT = (
    *("gen_ai.tool.call.arguments", "gen_ai.tool.args", "gen_ai.tool.arguments", "tool_arguments"),
    *("ai.tool_call.args", "gcp.vertex.agent.tool_call_args", "gen_ai.retrieval.query.text"),
    *("gen_ai.input.messages", "ai.prompt.messages", "langfuse.observation.input", "input.value"),
    *("langfuse.trace.input", "traceloop.entity.input", "mlflow.span_inputs", "gen_ai.input"),
    *("ai.prompt", "gen_ai.prompt", "inputs", "input"),
)
_OUTPUT = (
    *("gen_ai.tool.call.result", "gen_ai.tool.result", "gen_ai.tool.output", "tool_response"),
    *("ai.tool_call.result", "gcp.vertex.agent.tool_response", "gen_ai.retrieval.documents"),
    *("gen_ai.output.messages", "langfuse.observation.output", "output.value", "final_result"),
    *("langfuse.trace.output", "traceloop.entity.output", "mlflow.span_outputs", "gen_ai.output"),
    *("ai.response.text", "gen_ai.completion", "outputs", "output"),
)
# Lists that are spread over attributes, as in `llm.input_messages.0.message.role`.
_SPREAD_INPUT = ("llm.input_messages", "gen_ai.prompt")
_SPREAD_OUTPUT = ("llm.output_messages", "gen_ai.completion", "retrieval.documents")
_STATUS = ("status.code", "status.status_code", "status_code", "otel.status_code", "status")
_LEVEL = ("level", "langfuse.observation.level")
_FAULT = ("status.message", "status.description", "status_message", "error.message", "error")
_KINDS: dict[Kind, tuple[str, ...]] = {
    "tool": ("tool", "executetool", "function", "ai.toolcall"),
    "retriever": ("retriever", "retrieval"),
    "model": (
        *("llm", "generation", "chat", "chatmodel", "callllm", "textcompletion", "response"),
        *("generatecontent", "ai.generatetext.dogenerate", "ai.streamtext.dostream"),
    ),
}
_MAX_NAME_PARTS = 4
_SPREAD_NAME = re.compile(r"\.(\d+)(?:\.|$)")


@dataclass(frozen=True)
class Span:
    """One call in a trace. `input` and `output` are None where the tracer left them out.

    `error` is None unless the call failed.
    """

    trace: str | None
    id: str | None
    parent: str | None
    kind: Kind
    name: str
    start: float | None
    input: Any
    output: Any
    error: str | None
    call_id: str | None


def spans_in(row: Row) -> list[Span]:
    """Return the spans that a row holds, and the row itself if it is one."""
    return list(_spans(row, is_listed=False, parent=None))


def _spans(item: Row, is_listed: bool, parent: Span | None) -> Iterator[Span]:
    """Yield the spans in an item. One that `is_listed` among spans needs no other sign."""
    fields = Fields(item)
    holds_trace = fields.has("spans", "observations", "scope_spans")
    if (is_listed or _looks_like_span(fields)) and not holds_trace:
        parent = _span(item, parent)
        yield parent
    for name in CONTAINERS:
        inner = fields.get(name)
        lists_spans = name in ("spans", "observations", "child_runs", "child_spans")
        if lists_spans:
            inner = decoded(inner)  # A table holds them as JSON.
        for child in inner if isinstance(inner, list) else [inner]:
            if isinstance(child, dict):
                is_span = lists_spans and _has_span_fields(Fields(child))
                yield from _spans(child, is_span, parent)
            elif name == "spans" and child is not None:
                raise ValueError(f"expected a span, found {child!r:.60}")


def _has_span_fields(item: Fields) -> bool:
    return item.has("name", "attributes", "operation_name", *_ID[:1], *_KIND)


def _looks_like_span(row: Fields) -> bool:
    """Whether a row is a span, and no conversation that only names the trace that it was in."""
    if row.has("messages", "conversations", "role", "question"):
        return False
    context = row.get("context")
    has_trace = row.has(*_TRACE) or (isinstance(context, dict) and Fields(context).has("trace_id"))
    is_named = row.has("name", "span_id", "attributes", "span_data", *_PARENT)
    is_described = row.has("attributes", "span_attributes", "span_data", *_PARENT, *_START, *_KIND)
    is_root = row.get("object") == "trace"
    return row.has("run_type") or is_root or (has_trace and is_named and is_described)


def _span(item: Row, around: Span | None) -> Span:
    """Read a span. One that is nested in another may leave its trace and its parent unsaid."""
    fields = Fields(_flattened(item))
    name = _text(fields.get(*_TOOL))
    kind = "tool" if name and not fields.has(*_KIND[:3]) else _kind(fields)
    if kind != "tool" or not name:
        name = str(fields.get("name", "operation_name") or "").removeprefix("execute_tool ")
    own_id = _text(fields.get(*_ID))
    parent = _text(fields.get(*_PARENT)) or (around.id if around else None)
    trace = _text(fields.get(*_TRACE)) or (around.trace if around else None)
    if trace is None and (fields.has("run_type") or fields.get("object") == "trace"):
        trace = parent or own_id
    return Span(
        trace=trace,
        id=own_id,
        parent=parent,
        kind=kind,
        name=name,
        start=_time(fields.get(*_START)),
        input=_content(fields, kind, _INPUT, _SPREAD_INPUT),
        output=_content(fields, kind, _OUTPUT, _SPREAD_OUTPUT),
        error=_error(fields),
        call_id=_text(fields.get(*_CALL_ID)),
    )


def _kind(fields: Fields) -> Kind:
    for value in map(fields.get, _KIND):
        for kind, names in _KINDS.items():
            if isinstance(value, str) and bare_name(value.strip('"')) in names:
                return kind
    # A span may be known only by what it holds.
    if fields.has(*_TOOL):
        return "tool"
    has_messages = fields.has("gen_ai.input.messages", "gen_ai.prompt.0.role")
    return "model" if has_messages and not fields.has(*_KIND[:3]) else "other"


def _content(fields: Fields, kind: Kind, names: tuple[str, ...], spread: tuple[str, ...]) -> Any:
    """Return a span's input or output, which may be one field or be spread over many."""
    whole = fields.get(*names)
    # A spread list has one form for all providers, but OpenInference drops some blocks from it.
    if kind == "tool" or (whole is not None and fields.has("gen_ai.input.messages")):
        return whole if whole != "" else None
    for prefix in spread:
        listed = fields.get(prefix)
        items = _gathered(listed if isinstance(listed, list) else fields.under(prefix))
        if items and (kind != "other" or whole is None):
            return items
    return whole if whole != "" else None


def _gathered(spread: Row | list[Any]) -> list[Any]:
    """Put a list together from names like `.0.message.role`, or from objects with such names."""
    if isinstance(spread, dict):
        numbered: dict[int, dict[str, Any]] = defaultdict(dict)
        for name, value in spread.items():
            number = _SPREAD_NAME.match(name)
            if number:
                numbered[int(number[1])][name[number.end() :]] = value
        spread = [numbered[number] for number in sorted(numbered)]
    return [_gathered_item(item) for item in spread if isinstance(item, dict)]


def _gathered_item(item: Row) -> dict[str, Any]:
    """Name an item's fields by their last parts, so that `message.role` is `role`."""
    fields: dict[str, Any] = {}
    lists: dict[str, dict[str, Any]] = defaultdict(dict)
    for name, value in item.items():
        number = _SPREAD_NAME.search(name)
        last_part = name[: number.start() if number else None].rpartition(".")[2]
        if number:
            lists[last_part][name[number.start() :]] = value
        elif isinstance(value, dict) and last_part not in ("metadata", "arguments"):
            fields |= _gathered_item(value)
        elif isinstance(value, list):
            fields[last_part] = _gathered(value)
        else:
            fields[last_part] = decoded(value) if last_part == "metadata" else value
    fields |= {name: _gathered(spread) for name, spread in lists.items()}
    if isinstance(fields.get("contents"), list):  # These are a message's blocks.
        blocks = fields.pop("contents")
        fields["content"] = fields.get("content") or blocks
    return fields


def _flattened(item: Row) -> dict[str, Any]:
    """Return a span's fields and its attributes side by side, each under its whole dotted name."""
    flat: dict[str, Any] = {}

    def add(name: str, value: Any) -> None:
        if value is not None:
            flat.setdefault(name, value)
        if isinstance(value, dict) and name.count(".") < _MAX_NAME_PARTS:
            for inner, item in value.items():
                add(f"{name}.{inner}", item)

    for name, value in item.items():
        if bare_name(name) in map(bare_name, _ATTRIBUTES):
            value = _attributes(decoded(value))
        add(name, value)
    own = Fields(flat)
    attributes = {
        name: value for key in _ATTRIBUTES for name, value in own.under(f"{key}.").items()
    }
    return attributes | flat


def _attributes(pairs: Any) -> Any:
    """Turn a list of keys and values into an object. Return any other value as it is."""
    if not isinstance(pairs, list) or not all(isinstance(pair, dict) for pair in pairs):
        return pairs
    return {str(pair["key"]): _any_value(pair.get("value")) for pair in pairs}


def _any_value(value: Any) -> Any:
    """Unwrap one of OpenTelemetry's typed values, such as `{"stringValue": "a"}`."""
    if not isinstance(value, dict):
        return value
    fields = Fields(value)
    if fields.has("array_value"):
        return list(map(_any_value, fields.get("array_value").get("values", ())))
    if fields.has("kvlist_value"):
        return _attributes(fields.get("kvlist_value").get("values", []))
    return next(iter(value.values()), None)


def _error(fields: Fields) -> str | None:
    status = fields.get(*_STATUS)
    marks = (str(status).upper(), str(fields.get(*_LEVEL)).upper())
    is_marked = any(mark in ("2", "ERROR", "STATUS_CODE_ERROR") for mark in marks)
    if not (is_marked or fields.get("error.type") or fields.get("error")):
        return None
    return str(fields.get(*_FAULT, "error.type") or "The tool failed.")


def _time(value: object) -> float | None:
    """Return a start as a number, in any unit that is the same through one trace."""
    if isinstance(value, str) and value.isdecimal():
        return int(value)  # A float would round nanoseconds.
    if isinstance(value, str):
        with suppress(ValueError):
            value = datetime.fromisoformat(value)
    if isinstance(value, datetime):
        return value.replace(tzinfo=value.tzinfo or UTC).timestamp()
    return value if isinstance(value, int | float) else None


def _text(value: object) -> str | None:
    if isinstance(value, list):  # A span's parents.
        return _text(value[0]) if value else None
    return None if value in (None, "") else str(value)
