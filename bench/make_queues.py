"""Seeded messages between two hosts, through queues and changing paths, with a known truth.

The quickest path is equally long both ways, so a perfect estimate has no error. Each clock
drifts by up to 500 ppm and wanders. The engine is told nothing.
"""

import zlib

import numpy as np

from make_clocks import HOST_ORIGIN, SECOND, Crystal, Scenario, ints

US, MS = 1e3, 1e6


def lan(rng, t):
    return 25 * US + rng.exponential(20 * US, len(t))


def busy(rng, t, mean_ns):
    """A queue that one message in twenty finds almost empty."""
    return rng.exponential(np.where(rng.random(len(t)) < 0.05, 50 * US, mean_ns))


def stretch(rng, t, share):
    """Mark a share of the run: at its start, at its end, or in between."""
    begin = np.clip(rng.uniform(-0.5, 1.5), 0, 1) * (1 - share) * t[-1]
    return (t >= begin) & (t <= begin + share * t[-1])


def talk(rng, seconds, count):
    return np.sort(rng.uniform(0, seconds, count)), rng.random(count) < 0.5


def long_queues(rng):
    t, out = talk(rng, 60, 6000)
    return t, out, 20 * MS + rng.exponential(np.where(out, 60 * MS, 10 * MS))


def full_buffer(rng):
    """A transfer fills a buffer in one direction, again and again, for most of the run."""
    t, out = talk(rng, 120, 12_000)
    teeth = 40 * MS + 60 * MS * (t / rng.uniform(1, 20) % 1)
    return t, out, lan(rng, t) + teeth * (stretch(rng, t, 0.85) & (out == out[0]))


def path_change(rng, quick_share=0.12, slow_ns=(20 * MS, 20 * MS)):
    t, out = talk(rng, 25, 2800)
    slow = np.where(out, *slow_ns) + busy(rng, t, np.where(out, 60 * MS, 30 * MS))
    return t, out, lan(rng, t) + slow * ~stretch(rng, t, quick_share)


def brief_shortcut(rng):
    """A dozen messages take a quick path. The slow one is longer in one direction."""
    return path_change(rng, 0.005, (20 * MS, 26 * MS))


def one_way_detour(rng):
    t, out = talk(rng, 300, 6000)
    detour = 10 ** rng.uniform(5.3, 7.3) * (stretch(rng, t, 0.6) & (out == out[0]))
    return t, out, lan(rng, t) + detour


def many_routes(rng):
    """Each direction changes its route on its own, and once both take the quickest."""
    t, out = talk(rng, 300, 12_000)
    turns = np.sort(rng.uniform(0, 300, (2, 6)))
    routes = [rng.uniform(0, 5 * MS, 7)[np.searchsorted(each, t)] for each in turns]
    return t, out, lan(rng, t) + np.where(out, *routes) * ~stretch(rng, t, 0.1)


def bursts(rng):
    """Each burst of a third of a second builds its own queue. Silences last some 20 s."""
    starts = np.arange(8) * 20 + rng.uniform(0, 10, 8)
    age, out = rng.uniform(0, 0.3, (8, 300)), rng.random(2400) < 0.5
    age.sort()
    t = (starts[:, None] + age).ravel()
    queue = np.maximum(age - 0.02, 0) * rng.uniform(0, 100 * MS, (8, 1))
    return t, out, lan(rng, t) + queue.ravel() * out


def sparse(rng):
    """One message in five seconds. Half of one direction's wait in a long queue."""
    t, out = talk(rng, 600, 120)
    waits = rng.random(120) < np.where(out, 0.5, 0.1)
    return t, out, lan(rng, t) + waits * rng.exponential(20 * MS, 120)


def sparse_slews(rng):
    t, out = talk(rng, 600, 120)
    return t, out, lan(rng, t) + (rng.random(120) < 0.1) * rng.exponential(500 * US, 120)


#: The traffic, and how often a daemon slews at 500 ppm for 0.2 s or more, and the longest time.
SCENARIOS = {
    "long-queues": (long_queues, 0, 1),
    "full-buffer": (full_buffer, 0, 1),
    "path-change": (path_change, 0, 1),
    "brief-shortcut": (brief_shortcut, 0, 1),
    "one-way-detour": (one_way_detour, 0, 1),
    "many-routes": (many_routes, 0, 1),
    "bursts": (bursts, 0, 1),
    "sparse": (sparse, 0, 1),
    "routes-slewed": (many_routes, 3, 1.5),
    "detour-slewed": (one_way_detour, 2, 20),
    "sparse-slewed": (sparse_slews, 6, 1.5),
}


def build(name, seed):
    rng = np.random.default_rng([seed, zlib.crc32(name.encode())])
    traffic, slews, longest_s = SCENARIOS[name]
    t, out, delay_ns = traffic(rng)
    crystal, drift = Crystal(rng, int(t[-1]) + 1, SECOND), rng.uniform(-395e-6, 395e-6)
    slewing = rng.uniform([t[0], 0.2, -1], [t[-1], longest_s, 1], (slews, 3))
    origin = HOST_ORIGIN + int(rng.integers(-5 * SECOND, 5 * SECOND))

    def ticks(ns):
        slewed = sum(np.sign(way) * (ns / SECOND - at).clip(0, s) for at, s, way in slewing)
        return crystal.ticks(ns) + ints(drift * ns + 500 * US * slewed) + origin

    sent, received = ints(t * SECOND), ints(t * SECOND + delay_ns)
    evidence = {
        "direction": np.where(out, "to_device", "to_host"),
        "send": np.where(out, sent + HOST_ORIGIN, ticks(sent)),
        "receive": np.where(out, ticks(received), received + HOST_ORIGIN),
    }
    events = np.sort(rng.integers(sent[0], sent[-1], 5000))
    return Scenario("messages", SECOND, evidence, ticks(events), events + HOST_ORIGIN, {})
