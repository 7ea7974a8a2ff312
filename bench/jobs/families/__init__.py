"""The kinds of job. Each `draw` writes a job's files into a folder, and returns its truth."""

from random import Random

from jobs.families import bags, device, hosts, one_trace, ranks, spans

#: Taken in turn, by seed.
_DRAWS = (one_trace.draw, hosts.draw, device.draw_merge, one_trace.draw, device.draw_sync)
#: These take the place of some of those, by the seed's remainder.
_RARER, _EVERY = {3: spans.draw, 11: bags.draw, 18: ranks.draw}, 20


def draw(seed, folder):
    return _RARER.get(seed % _EVERY, _DRAWS[seed % len(_DRAWS)])(Random(seed), folder)
