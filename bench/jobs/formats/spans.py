"""Spans as OTLP JSON, Jaeger's download and Zipkin v2. A span's name tells its identity."""

import json
import re
from itertools import groupby

_KINDS = {"internal": 1, "server": 2, "client": 3, "producer": 4, "consumer": 5}


def _ids(span):
    def spelled(each):
        return f"{each.ident * 0x9E3779B97F4A7C15 % 2**64:016x}"

    return f"{span.trace:032x}", spelled(span), span.parent and spelled(span.parent)


def _microseconds(span):
    begin, end, *events = (each // 1000 for each in span.stamps)
    return begin, end - begin, events


def _by(spans, key):
    return [(name, list(own)) for name, own in groupby(sorted(spans, key=key), key)]


def otlp(spans):
    def record(span):
        (trace, own, parent), (begin, end, *events) = _ids(span), map(str, span.stamps)
        found = {"traceId": trace, "spanId": own, "parentSpanId": parent or ""}
        found |= {"name": f"s{span.ident}", "kind": _KINDS[span.kind]}
        found |= {"startTimeUnixNano": begin, "endTimeUnixNano": end}
        notes = [{"timeUnixNano": each, "name": f"s{span.ident}"} for each in events]
        tags = [{"key": "http.route", "value": {"stringValue": "/cart"}}] * (span.ident % 3)
        return found | ({"attributes": tags[:1], "events": notes} if notes or tags else {})

    def resource(machine, own):
        names = {"service.name": f"{machine}-service", "host.name": machine}
        tags = [{"key": key, "value": {"stringValue": text}} for key, text in names.items()]
        return {"resource": {"attributes": tags}, "scopeSpans": [{"spans": [*map(record, own)]}]}

    return {"resourceSpans": [resource(*each) for each in _by(spans, lambda s: s.machine)]}


def jaeger(spans):
    def tag(key, text):
        return {"key": key, "type": "string", "value": text}

    def record(span, machines):
        (trace, own, parent), (begin, duration, events) = _ids(span), _microseconds(span)
        references = [{"refType": "CHILD_OF", "traceID": trace, "spanID": parent}] * bool(parent)
        logs = [{"timestamp": each, "fields": [tag("event", f"s{span.ident}")]} for each in events]
        return {
            "traceID": trace,
            "spanID": own,
            "operationName": f"s{span.ident}",
            "references": references,
            "startTime": begin,
            "duration": duration,
            "tags": [tag("span.kind", span.kind)],
            "logs": logs,
            "processID": f"p{machines.index(span.machine) + 1}",
            "warnings": None,
        }

    def whole(own):
        machines = list(dict.fromkeys(span.machine for span in own))
        processes = {
            f"p{number}": {"serviceName": f"{name}-service", "tags": [tag("hostname", name)]}
            for number, name in enumerate(machines, 1)
        }
        records = [record(span, machines) for span in own]
        return {"traceID": _ids(own[0])[0], "spans": records, "processes": processes}

    return {"data": [whole(own) for _, own in _by(spans, lambda s: s.trace)], "errors": None}


def zipkin(spans, shares_ids=False):
    """With `shares_ids`, a server has its client's id, as in Brave."""

    def named(span):
        is_shared = shares_ids and span.kind == "server" and span.parent
        return span.parent if is_shared else span

    def record(span):
        (trace, own, _), (begin, duration, events) = _ids(named(span)), _microseconds(span)
        found = {"traceId": trace, "id": own, "name": f"s{span.ident}", "timestamp": begin}
        found |= {"duration": duration, "tags": {"host.name": span.machine}}
        found["localEndpoint"] = {"serviceName": f"{span.machine}-service"}
        more = {"parentId": (parent := named(span).parent) and _ids(named(parent))[1]}
        more["kind"] = span.kind != "internal" and span.kind.upper()
        more["annotations"] = [{"timestamp": each, "value": f"s{span.ident}"} for each in events]
        more["shared"] = named(span) is not span
        return found | {key: value for key, value in more.items() if value}

    return [record(span) for span in spans]


def otlp_lines(spans, size=20):
    return "".join(
        json.dumps(otlp(spans[at : at + size])) + "\n" for at in range(0, len(spans), size)
    )


#: By name: the text of a file, and the nanoseconds in its unit.
WRITERS = {
    "OTLP": (lambda spans: json.dumps(otlp(spans), indent=1), 1),
    "OTLP lines": (otlp_lines, 1),
    "Jaeger": (lambda spans: json.dumps(jaeger(spans)), 1000),
    "Zipkin": (lambda spans: json.dumps(zipkin(spans), separators=(",", ":")), 1000),
    "Zipkin shared": (lambda spans: json.dumps(zipkin(spans, True), indent=2), 1000),
}


def identity(span_ident, position):
    """Return that of a span's begin, its end or its event, which are at 0, 1 and 2."""
    return 3 * span_ident + position


def identify(event):
    found = re.fullmatch(r"s(\d+)", event["fields"]["name"])
    return found and identity(
        int(found[1]), ("begin", "end", "event").index(event["name"].split(".")[-1])
    )
