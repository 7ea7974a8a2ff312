"""A map in a few lines or figures, always with the limits that its bounds rest on."""

from dataclasses import asdict
from typing import Any

import numpy as np

from unwarp.clock.map import ClockMap
from unwarp.clock.overview import spaced
from unwarp.clock.segment import TICKS, TIME, place
from unwarp.clock.widths import Gauge, Widths
from unwarp.guesses import evidence as guess
from unwarp.time import SECOND, format_duration

_PROBES = 4001
_SLEWS = {
    guess.SLEWED_PPM: "The limits cover a time daemon's ordinary slewing.",
    guess.KERNEL_PPM: "The evidence hints at a fast slew, so the limits are the kernel's.",
}
_NOUNS = {
    "sample": "sample{s}",
    "arrival": "arrival{s}",
    "to_device": "message{s} to the device",
    "to_host": "message{s} to the host",
    "pair": "bare pair{s}",
    "usual": "usual pair{s}",
}


def figures(clock_map: ClockMap, widths: Widths | None = None) -> dict[str, Any]:
    """Return the summary as JSON values. Without events' `widths`, it has the evidence's span's."""
    hz, epochs = clock_map.hz, clock_map.epochs
    whole = sum(epoch.last - epoch.first for epoch in epochs)
    probes, times = Gauge(), []
    for epoch in epochs:
        count = max(_PROBES * (epoch.last - epoch.first) // max(whole, 1), 2)
        placed = place(epoch.segments, hz, spaced(epoch.first, epoch.last, count))
        probes.add(placed)
        times += placed.time_ns[[0, -1]].tolist()
    events, widths = widths, widths or Gauge.read([probes])
    assert widths
    longest = max((s for e in epochs for s in e.segments), key=lambda s: s.last - s.first)
    begin_ns, end_ns = longest.place(hz, np.array([longest.first, longest.last])).time_ns.tolist()
    rate_ppm = None
    if end_ns > begin_ns:
        counted_ns = (longest.last - longest.first) * SECOND / hz
        rate_ppm = round(float(counted_ns / (end_ns - begin_ns) - 1) * 1e6, 3)
    return {
        "hz": float(hz),
        "limits": asdict(clock_map.limits),
        "found": list(clock_map.found),
        "rows": dict(clock_map.rows),
        "rejected_rows": clock_map.rejected_rows,
        "first_ns": min(times),
        "last_ns": max(times),
        "rate_ppm": rate_ppm,
        **widths._asdict(),
        "cuts": [cut._asdict() for cut in clock_map.cuts],
        "notes": notes(clock_map, events),
    }


def notes(clock_map: ClockMap, widths: Widths | None = None) -> list[str]:
    """Return what this kind of evidence cannot tell, and what else the bounds assume."""
    kinds, limits, found = set(clock_map.rows), clock_map.limits, []
    early, late = kinds & {"sample", "to_device"}, kinds & {"sample", "arrival", "to_host"}
    if not early and not late:
        found.append("Bare pairs give an estimate and no bound: both sides are open.")
    elif not (early and late) and limits.max_latency_ns is None and widths and widths[0]:
        found.append("This link is one-way, and a loop of others closes the bounds.")
    elif not early or not late:
        found.append(_one_way_note(clock_map, bool(late)))
        if limits.max_latency_ns is None:
            side = "earliest" if late else "latest"
            found.append(f"The {side} time is open; --max-latency would close it.")
    if limits.max_rate_change_ppb_s is None and not limits.no_daemon:
        covered = _SLEWS.get(limits.max_rate_error_ppm)
        found += [f"{covered} If no daemon ran, --no-daemon narrows them."] if covered else []
    if "hz" in clock_map.found:
        found.append("A found rate is no nominal one, so its limit is doubled; --hz narrows it.")
    if "bits" in clock_map.found:
        found.append(f"The counter's width was found from its readings: --bits {limits.bits}.")
    if limits.halts:
        found.append("Where the counter halted between two rows is a guess; the bounds are not.")
    if limits.bits < 64 or len(clock_map.epochs) > 1:
        found.append(
            "Events are taken to be in order, less than a lap apart, and recorded while the "
            "evidence was."
        )
    widened = {s.limits for epoch in clock_map.epochs for s in epoch.segments} - {limits}
    found += [
        f"Where those limits are broken, the bounds rest on: {w}."
        for w in sorted(map(str, widened))
    ]
    return found


def _one_way_note(clock_map: ClockMap, is_late: bool) -> str:
    origin, knots = clock_map.epochs[0].origin, clock_map.epochs[0].segments[0].knots
    if (knots[:, TIME] - knots[:, TICKS] == origin).all() and clock_map.hz == SECOND:
        return "What is certain is one-way, and gives no reason to change the times."
    if any(row.kind == "usual" for row in clock_map.evidence):
        return (
            "What is certain is one-way. The estimate also rests on pairs that are only usually "
            "in order, and the bounds do not."
        )
    return (
        "The evidence is one-way, so the latency floor is unknown: every time is "
        f"{'late' if is_late else 'early'} by as much as the floor exceeds --min-latency."
    )


def describe(clock_map: ClockMap, widths: Widths | None = None) -> str:
    """Return the summary for people. It counts the cuts, and leaves the findings to a report."""
    lines = facts_in_words(clock_map, widths)
    return "\n".join(f"{label + ':':<10}{text}" for label, text in lines)


def facts_in_words(clock_map: ClockMap, widths: Widths | None = None) -> list[tuple[str, str]]:
    """Return the summary's lines, each with its label."""
    facts = figures(clock_map, widths)
    rows = " and ".join(
        f"{count:,} {_NOUNS.get(kind, kind).format(s='s' * (count != 1))}"
        for kind, count in clock_map.rows.items()
    )
    rows += f" over {format_duration(facts['last_ns'] - facts['first_ns'])}"
    if clock_map.rejected_rows:
        rows += f", {clock_map.rejected_rows:,} rejected"
    rate = f"{facts['hz']:,.12g} Hz nominal"
    if "hz" in clock_map.found:
        rate = f"{facts['hz']:,.12g} Hz, found from the evidence"
    elif facts["rate_ppm"] is not None:
        rate += f", estimated {facts['rate_ppm']:+,.3f} ppm from it on average"
    median, widest = (
        "open" if width is None else f"{format_duration(width)} wide"
        for width in (facts["median_width_ns"], facts["max_width_ns"])
    )
    bounds = median if median == widest else f"{median} at the median, {widest} at most"
    return [
        ("evidence", rows),
        ("rate", rate),
        ("bounds", bounds if widths else f"{bounds}, within the evidence"),
        ("cuts", f"{len(clock_map.cuts):,}" if clock_map.cuts else "none"),
        ("limits", str(clock_map.limits)),
        *(("note", note) for note in facts["notes"]),
    ]
