import json

from formats.samples import Sample, as_file
from jobs.fleet import Span
from jobs.formats import spans as written


def _spans(times):
    pairs = enumerate(zip(times[::2], times[1::2], strict=True), 1)
    return [Span(n, n, None, "server", "web", [], list(stamps)) for n, stamps in pairs]


def _jaeger(times):
    """With sorted keys, a trace's processes come before its spans, and so survive a cut."""
    return json.dumps(written.jaeger(_spans(times)), sort_keys=True).encode()


SAMPLES = {
    "otlp": Sample(as_file(lambda t: written.otlp_lines(_spans(t)).encode()), None, 120),
    "jaeger": Sample(as_file(_jaeger), None, 120),
    "zipkin": Sample(as_file(lambda t: json.dumps(written.zipkin(_spans(t))).encode()), None, 120),
}
