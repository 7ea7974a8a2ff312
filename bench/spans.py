"""Mend the spans of simulated fleets, and score the times against the truth.

    python bench/spans.py [--seeds 1-5] [SCENARIO...]
    python bench/spans.py --speed 200000

The baseline follows the rule of Jaeger's clock skew adjuster, with no limit on its size: within
each trace, a span that does not fit its parent on another machine is centred in it.
"""

import argparse
import json
import tempfile
import time
from dataclasses import replace
from pathlib import Path
from random import Random

import numpy as np

import unwarp
from jobs import traffic
from jobs.clocks import MS, SECOND, US, Clock
from jobs.fleet import Fleet, stamp
from jobs.formats.base import TODAY_NS
from jobs.formats.spans import otlp, otlp_lines

MACHINES, SPAN_NS = [f"m{n:02}" for n in range(12)], 600 * SECOND


def _behind(random, clock):
    return replace(clock, start_ns=-random.uniform(20, 200) * MS)


def _either(random, clock):
    return replace(clock, start_ns=random.choice((-1, 1)) * random.uniform(20, 200) * MS)


def _drifting(random, clock):
    return replace(_behind(random, clock), ppm=random.uniform(-100, 100), wander_ppm=1)


def _stepped(random, clock):
    return clock.stepped(random.uniform(0.2, 0.8) * SPAN_NS, -random.uniform(20, 200) * MS)


#: How many machines are wrong, in what way, the number of requests, and the share that end late.
SCENARIOS = {
    "sound": (0, None, 500, 0.05),
    "behind": (2, _behind, 500, 0.05),
    "either-way": (3, _either, 500, 0.05),
    "drifting": (2, _drifting, 500, 0.05),
    "stepped": (1, _stepped, 500, 0.05),
    "often-late": (2, _behind, 500, 0.4),
    "few-traces": (2, _behind, 10, 0.05),
}


def simulate(seed, wrong, spoil, requests, late_share):
    """The first machine is right, and the other sound ones are within 50 us of it."""
    random = Random(seed)
    clocks = {name: Clock(SECOND, random.uniform(-50, 50) * US) for name in MACHINES}
    clocks[MACHINES[0]], culprits = Clock(SECOND, 0), random.sample(MACHINES[1:], wrong)
    clocks |= {name: spoil(random, clocks[name]) for name in culprits}
    fleet = Fleet.drawn(random, MACHINES, late_share=late_share)
    spans = fleet.requests(random, traffic.instants(random, "random", requests, SPAN_NS))
    stamp(spans, clocks, TODAY_NS)
    return spans, culprits


def centred(spans):
    """Return each span's new start. Parents come first."""
    shifts = {}
    for span in spans:
        parent, (begin, end) = span.parent, span.stamps[:2]
        shifts[span] = shifts.get(parent, 0)
        if parent and parent.machine != span.machine:
            first, last = (each + shifts[parent] for each in parent.stamps[:2])
            if (room := last - first - (end - begin)) < 0:
                shifts[span] = max(first - begin, 0)
            else:
                shifts[span] = 0 if first <= begin and end <= last else first + room // 2 - begin
    return [span.stamps[0] + shifts[span] for span in spans]


def _starts(path, spans):
    groups = json.loads(path.read_text())["resourceSpans"]
    found = {s["name"]: s["startTimeUnixNano"] for g in groups for s in g["scopeSpans"][0]["spans"]}
    return [int(found[f"s{span.ident}"]) for span in spans]


def score(spans, culprits, folder):
    """Return, by method, the errors of the wrong machines' starts and the others' moves."""
    (path := folder / "spans.json").write_text(json.dumps(otlp(spans)))
    unwarp.fix(path, output=folder / "fixed.json", force=True)
    unwarp.fix(path, output=folder / "asked.json", match="return", force=True)
    unwarp.merge(path, output=folder / "merged", force=True)
    stamps = np.array([span.stamps[0] for span in spans])
    starts = {"as given": stamps, "Jaeger": centred(spans)}
    starts["fix"] = _starts(folder / "fixed.json", spans)
    starts["fix --match return"] = _starts(folder / "asked.json", spans)
    starts["merge"] = _starts(folder / "merged" / "spans.json", spans)
    true_ns = np.array([TODAY_NS + span.instants[0] for span in spans])
    is_wrong = np.isin([span.machine for span in spans], culprits)
    return {
        name: (abs(own - true_ns)[is_wrong if culprits else ~is_wrong], (own != stamps)[~is_wrong])
        for name, own in starts.items()
    }


def accuracy(names, seeds, folder):
    print(
        "| Scenario | Method | Median | 99th | Sound spans moved |\n| --- | --- | --: | --: | --: |"
    )
    for name in names:
        runs = [score(*simulate(seed, *SCENARIOS[name]), folder) for seed in seeds]
        for method in runs[0]:
            errors, moved = map(np.concatenate, zip(*(run[method] for run in runs), strict=True))
            median, worst = np.quantile(errors, [0.5, 0.99]) / US
            print(f"| {name} | {method} | {median:,.0f} | {worst:,.0f} | {moved.mean():.1%} |")


def speed(count, folder):
    each = len(simulate(1, 2, _behind, 100, 0.05)[0]) / 100
    spans, _ = simulate(1, 2, _behind, round(count / each), 0.05)
    (path := folder / "spans.jsonl").write_text(otlp_lines(spans, 512))
    print(f"{len(spans):,} spans, {path.stat().st_size / 1e6:.0f} MB; seconds of processor time")
    del spans

    def copy():
        with path.open() as old, (folder / "copy").open("w") as new:
            new.writelines(json.dumps(json.loads(line)) + "\n" for line in old)

    for name, job in (
        ("json.loads and json.dumps", copy),
        ("check", lambda: unwarp.check(path)),
        ("fix", lambda: unwarp.fix(path, output=folder / "fixed")),
        ("merge", lambda: unwarp.merge(path, output=folder / "merged")),
    ):
        before = time.process_time()
        job()
        print(f"{name}: {time.process_time() - before:.2f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__.split("\n")[0])
    parser.add_argument("scenarios", nargs="*", default=SCENARIOS)
    parser.add_argument("--seeds", default="1-5")
    parser.add_argument("--speed", type=int, metavar="SPANS")
    given = parser.parse_args()
    first, _, last = given.seeds.partition("-")
    with tempfile.TemporaryDirectory() as folder:
        if given.speed:
            speed(given.speed, Path(folder))
        else:
            accuracy(given.scenarios, range(int(first), int(last or first) + 1), Path(folder))


if __name__ == "__main__":
    main()
