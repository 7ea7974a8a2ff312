"""Every fuzz target accepts its own seeds and survives seeded damage, without a fuzzer."""

import importlib
import random

import pytest

from support.needs import ROOT

NAMES = sorted(path.stem for path in (ROOT / "fuzz" / "targets").glob("[a-z]*.py"))


def damaged(data, chance):
    """Return the data with a piece overwritten, repeated or removed."""
    at, size = chance.randrange(len(data)), chance.choice([1, 1, 2, 8, 40])
    source = chance.randrange(len(data))
    piece = chance.choice([chance.randbytes(size), bytes(size), data[source : source + size], b""])
    return data[:at] + piece + data[at + chance.choice([0, size, size]) :]


@pytest.mark.parametrize("name", NAMES)
def test_seeds_are_read_and_damaged_ones_are_read_or_refused(name, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "fuzz")
    harness = importlib.import_module("harness")
    target, chance = harness.load_target(name), random.Random(name)
    seeds = list(target.seeds())

    for seed in seeds:
        target.run(seed, tmp_path)  # a seed that is refused would fuzz little
    inputs = (damaged(chance.choice(seeds), chance) for _ in range(50))
    assert any([harness.attempt(target, data, tmp_path) for data in inputs])  # noqa: C419
