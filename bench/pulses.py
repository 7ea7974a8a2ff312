"""Pair simulated pulses that have no key, and count the wrong pairs: `pulses.py [SEEDS]`.

A shift is wrong if most of its pairs are. A lone wrong pair is two pulses that lack partners and
meet by chance. It is harmful if, with its slack, it claims an order that is not true.
"""

import sys
from collections import Counter
from collections.abc import Callable

import numpy as np

from unwarp.rules.pulses import Coarse, pair_pulses

GAP_NS = 10**8
Gaps = Callable[[np.random.Generator, int], np.ndarray]
RHYTHMS: dict[str, Gaps] = {
    "uniform": lambda rng, n: rng.uniform(0.5, 1.5, n),
    "poisson": lambda rng, n: rng.exponential(1, n),
    "bursts": lambda rng, n: rng.uniform(0.5, 1.5, n) * np.where(rng.random(n) < 0.03, 1000, 1),
    "on a grid": lambda rng, n: rng.geometric(0.2, n) / 5,
    "nearly periodic": lambda rng, n: 1 + rng.normal(0, 10 ** rng.uniform(-3, -1), n).clip(-0.5),
    "repeating": lambda rng, n: np.resize(rng.uniform(0.5, 1.5, rng.integers(2, n // 2 + 1)), n),
    "periodic": lambda _, n: np.ones(n),
}


def trial(gaps: Gaps, seed: int, is_related: bool = True, is_timed: bool = False) -> Counter[str]:
    """Each side misses up to 30% of 6 to 600 pulses, is cut, and has up to 30% extra ones."""
    rng = np.random.default_rng(seed)
    count, jitter_ns = int(10 ** rng.uniform(0.8, 2.8)), GAP_NS * 10 ** rng.uniform(-5, -2)
    source, sides = np.cumsum(gaps(rng, count)) * GAP_NS, []
    for side in range(2):
        true = source if is_related or not side else np.cumsum(gaps(rng, count)) * GAP_NS
        missing, extra, cut = rng.uniform(0, 0.3, 3) * (rng.random(3) < 0.7)
        ids = np.flatnonzero(rng.random(count) >= missing)
        ids = ids[int(cut * len(ids)) :] if side else ids[: len(ids) - int(cut * len(ids))]
        true = true[ids] + side * rng.exponential(jitter_ns, len(ids))
        strays = rng.uniform(true[0], true[-1], int(extra * len(ids)))
        order = np.argsort(true := np.append(true, strays))
        ids = np.append(ids + side * count * (not is_related), np.full(len(strays), -1 - side))
        sides.append((true[order], ids[order]))
    (first, first_ids), (second, second_ids) = sides
    wander_ns = 2e-6 * 50 * GAP_NS * np.sin(second / (50 * GAP_NS))
    shown = (second * (1 + rng.uniform(-2e-4, 2e-4)) + wander_ns).astype(np.int64) + 10**18
    coarse = Coarse(10**18 + int(rng.uniform(-0.25, 0.25) * GAP_NS), 1) if is_timed else None

    found = pair_pulses(first.astype(np.int64), shown, coarse)

    is_wrong = first_ids[found.first] != second_ids[found.second]
    is_harmful = second[found.second] + found.slack_ns + 1 < first[found.first]
    return Counter(
        paired=int(len(is_wrong) > 0),
        shifts=int(2 * is_wrong.sum() > len(is_wrong)),
        pairs=len(is_wrong),
        possible=len(np.intersect1d(first_ids, second_ids)) * (len(is_wrong) > 0),
        wrong=int(is_wrong.sum()),
        harmful=int(is_harmful.sum()),
    )


if __name__ == "__main__":
    seeds = range(int(sys.argv[1]) if sys.argv[1:] else 100)
    print("| Rhythm | Paired | Pairs found | Wrong shifts | Wrong pairs | Harmful | Unrelated |")
    for name, gaps in [*RHYTHMS.items(), ("periodic, coarse time", RHYTHMS["periodic"])]:
        is_timed = name not in RHYTHMS
        own = sum((trial(gaps, seed, is_timed=is_timed) for seed in seeds), Counter())
        others = "" if is_timed else sum(trial(gaps, seed, False)["paired"] for seed in seeds)
        print(
            f"| {name} | {own['paired']} | {own['pairs']:,} of {own['possible']:,} | "
            f"{own['shifts']} | {own['wrong']} | {own['harmful']} | {others} |",
            flush=True,
        )
