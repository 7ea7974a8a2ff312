"""`unwarp clocks`."""

from __future__ import annotations

import json
from collections.abc import Iterator
from dataclasses import asdict
from typing import TYPE_CHECKING

import click

from unwarp.cli.terminal import show

if TYPE_CHECKING:
    from unwarp.api.clocks import ClocksResult, Skew


def _skew_text(skew: Skew) -> str:
    evidence = f"{skew.cpus} CPUs, {skew.rounds:,} round trips"
    if skew.proven_ns:
        return f"at least {skew.proven_ns:,} ns: time went back between CPUs ({evidence})"
    if skew.bound_ns is not None:
        return f"no skew above {skew.bound_ns:,} ns seen ({evidence})"
    why = "this process may use only one CPU" if skew.cpus < 2 else "a CPU was too busy to answer"
    return f"not measured: {why}"


def _lines(result: ClocksResult) -> Iterator[str]:
    others = f" (available: {', '.join(result.available_sources)})" if result.clock_source else ""
    yield f"Clock source  {result.clock_source or 'unknown'}{others}"
    yield f"Counter       {result.counter}, {result.counter_hz / 1e6:,.3f} MHz"
    for label, wanted in (("Flags", True), ("Flags absent", False)):
        if flags := [flag for flag, present in result.counter_flags.items() if present == wanted]:
            yield f"{label:14}{' '.join(flags)}"
    yield f"PTP devices   {', '.join(result.ptp_devices) or 'none'}"
    yield f"Skew          {_skew_text(result.skew)}"
    yield ""
    yield f"{'Clock':24}{'Cost':>10}{'Resolution':>16}   Drift against {result.reference}"
    for clock in result.clocks:
        step = "unknown" if clock.resolution_ns is None else f"{clock.resolution_ns:,.1f} ns"
        drift = f"{clock.drift_ppm:+,.2f} ppm, give or take {clock.drift_error_ppm:,.2f}"
        drift = "-" if clock.name == result.reference else drift
        yield f"{clock.name:24}{clock.cost_ns:7,.1f} ns{step:>16}   {drift}"
    yield ""
    choice = f"a plain read of {result.counter}"
    if result.recorder == "fallback":
        choice = "the compare-and-swap fallback"
    yield f"The recorder will use {choice}: {result.reason}."


@click.command("clocks")
@click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
def command(as_json: bool) -> int:
    """Say what this machine's clocks can be trusted for.

    Measures each clock's cost, resolution and drift, and the cycle counter's skew between CPUs,
    then says what the recorder will choose. A busy machine widens the skew bound.

    \b
    Examples:
      unwarp clocks
      unwarp clocks --json
    """
    from unwarp.api.clocks import clocks

    result = clocks()
    show(
        json.dumps({"schema": 1, **asdict(result)}, indent=2)
        if as_json
        else "\n".join(_lines(result))
    )
    return 0
