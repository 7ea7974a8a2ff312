from formats.samples import Sample
from support.babeltrace import babeltrace_events
from support.plain_ctf import plain_trace


def build(path, times):
    plain_trace(path, [("tick", "u32 n;")], [(t, 0, n) for n, t in enumerate(times)], per_packet=50)


SAMPLES = {"ctf": Sample(build, lambda path: [row[0] for row in babeltrace_events(path)])}
