from formats.samples import Sample, as_file
from support.profiles import stamps_ns

_BASE_NS = 1_000_000_000 * 10**9


def _pytorch(times):
    """Slices of two stamps each, but for the last two, since a cut may cost only one event."""
    us = [f"{(each - _BASE_NS) // 1000}.000" for each in times]
    who = '"cat": "cpu_op", "pid": 4, "tid": 4'
    lines = [
        f'{{"ph": "X", "name": "op", {who}, "ts": {us[at]}, '
        f'"dur": {(times[at + 1] - times[at]) // 1000}.000, "args": {{"n": {at}}}}}'
        for at in range(0, len(times) - 2, 2)
    ]
    lines += [f'{{"ph": "i", "name": "mark", {who}, "ts": {each}}}' for each in us[-2:]]
    events = ",\n".join(lines)
    return f'{{"baseTimeNanoseconds": {_BASE_NS}, "traceEvents": [\n{events}]}}'.encode()


def _never_closed(times):
    lines = (
        f'{{"name":"op","ph":"{"BE"[at % 2]}","ts":{each // 1000},"pid":1,"tid":"main"}},\n'
        for at, each in enumerate(times)
    )
    return "".join(["[\n", *lines]).encode()


SAMPLES = {
    "pytorch": Sample(as_file(_pytorch), stamps_ns),
    "chrome-array": Sample(as_file(_never_closed), None),
}
