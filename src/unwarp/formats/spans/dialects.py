"""Where each kind of file keeps what, as paths for `jsonscan`, and how to tell them apart.

The sources are opentelemetry-proto (docs/specification.md, "JSON Protobuf Encoding"), Jaeger's
model/json/model.go, and zipkin-api's zipkin2-api.yaml.
"""

import re
from dataclasses import replace

from unwarp.values import frozen

#: The attribute in which `fix` says how far it moved a span's start.
MARK = "unwarp.shift_ns"


@frozen
class Dialect:
    """Paths from `trace_id` to `warnings` start at a span. An empty one is not there."""

    name: str
    unit_ns: int
    spans: str
    trace_id: str
    span_id: str
    parent_id: str
    title: str
    begin: str
    end: str  # a duration, unless the unit is 1 ns
    events: str
    event_time: str
    event_title: str
    tags: str
    tag_value: str  # from a tag that has a "key"; if empty, tags are the members of an object
    mark: tuple[str, str]  # the text of that tag, before and after its number
    warnings: str = ""
    group: str = ""  # what holds some spans together with their machines
    machines: str = ""  # from a group; if empty, each span describes its own

    @property
    def has_durations(self) -> bool:
        return self.unit_ns > 1

    def under(self, prefix: str) -> "Dialect":
        """Return the same, for a file that has it inside something else."""
        group = joined(prefix, self.group) if self.machines else ""
        return replace(self, spans=joined(prefix, self.spans), group=group)


def joined(*steps: str) -> str:
    return ".".join(filter(None, steps))


_OTLP = Dialect(
    *("OTLP", 1, "*.*.*.spans.*", "traceId", "spanId", "parentSpanId", "name"),
    *("startTimeUnixNano", "endTimeUnixNano", "events", "timeUnixNano", "name"),
    *("attributes", "value.*", (f'{{"key":"{MARK}","value":{{"intValue":"', '"}}')),
    group="*",
    machines="resource",
)
#: Protobuf's own JSON may keep the fields' names as they are declared.
_DECLARED = replace(
    _OTLP,
    trace_id="trace_id",
    span_id="span_id",
    parent_id="parent_span_id",
    begin="start_time_unix_nano",
    end="end_time_unix_nano",
    event_time="time_unix_nano",
    mark=(f'{{"key":"{MARK}","value":{{"int_value":"', '"}}'),
)
_JAEGER = Dialect(
    *("Jaeger", 1000, "spans.*", "traceID", "spanID", "parentSpanID", "operationName"),
    *("startTime", "duration", "logs", "timestamp", "fields.*.value"),
    *("tags", "value", (f'{{"key":"{MARK}","type":"int64","value":', "}")),
    warnings="warnings.*",
    machines="processes.*",
)
_ZIPKIN = Dialect(
    *("Zipkin", 1000, "", "traceId", "id", "parentId", "name"),
    *("timestamp", "duration", "annotations", "timestamp", "value"),
    *("tags", "", (f'"{MARK}":"', '"')),
)

#: A pasted file may start with a comment or a Markdown fence, which is then reported as damage.
_OPENING = re.compile(rb"(?:\xef\xbb\xbf)?(?:(?:```|//|#).*\n){0,8}\s*((?:\[\s*){0,2})\{")
#: Jaeger's API v3 wraps OTLP in "result", and Tempo in "trace". Tempo also calls it "batches".
_RESOURCES = re.compile(
    rb'\{\s*(?:"(result|trace)"\s*:\s*\{\s*)?"(resourceSpans|resource_spans|batches)"\s*:\s*\['
)


def dialect_of(head: bytes) -> Dialect | None:
    """Return how to read a file that starts like this."""

    def has(*keys: bytes) -> bool:
        return all(re.search(rb'[{,]\s*"(?:%b)"\s*:' % key, head) for key in keys)

    if not (opening := _OPENING.match(head)):
        return None
    arrays = ["*"] * opening[1].count(b"[")
    found = _RESOURCES.match(head, opening.end() - 1)
    if not found and (line := re.search(rb'\n(?=\{"resourceSpans")', head)):
        found = _RESOURCES.match(head, line.end())  # after lines of other signals
    if found and (found[2] != b"batches" or has(b"spans")):
        dialect = _DECLARED if found[2] == b"resource_spans" else _OTLP
        return dialect.under(joined(*arrays, *map(bytes.decode, found.groups(b""))))
    if has(b"traceID", b"spans") and has(b"spanID|processes"):
        is_download = re.search(rb'"data"\s*:\s*\[\s*\{\s*"(?:traceID|spans|processes)"', head)
        return _JAEGER.under(joined(*arrays, "data.*" * bool(is_download)))
    signs = b"localEndpoint" + b"|parentId|duration|annotations" * bool(arrays)
    return _ZIPKIN.under(joined(*arrays)) if has(b"traceId", b"id", signs) else None
