"""Open a job's tables, and tell those that hold times from those that hold a counter's ticks.

The first are hosts like any other trace. The others are devices, which keep their format.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from unwarp.clock.settings import Readings
from unwarp.errors import UnwarpError
from unwarp.formats.bounds import saved_reading
from unwarp.formats.find import claimant
from unwarp.merging.devices import rate_of
from unwarp.merging.inputs import open_inputs
from unwarp.merging.job import Device, Host, Job, TableDevice, TableHost
from unwarp.tables import is_named_as_table
from unwarp.tables.names import is_counter
from unwarp.time import SECOND

#: What describes a counter: one value for all, or one for each in order.
Settings = Mapping[str, Sequence[Any]]
_SETTINGS = ("hz", "samples", "arrival_column", "names", "start")
_OF_HOSTS = ("name", "samples", "host", "limits")


def shared_out(devices: Sequence[Device], settings: Settings) -> list[Device]:
    """An empty value leaves that device's default."""
    for name, values in settings.items():
        flag = f"--{name.replace('_', '-')}"
        if values and not devices:
            advice = "Add a table of ticks, --device or --retime."
            raise UnwarpError(None, f"{flag} describes a device", advice)
        if len(values) not in (0, 1, len(devices)):
            raise UnwarpError(
                None, f"Give {flag} once, or once for each of {len(devices)} devices."
            )
    given = {name: values for name, values in settings.items() if values}
    return [
        replace(
            device, **{k: own for k, values in given.items() if (own := values[at % len(values)])}
        )
        for at, device in enumerate(devices)
    ]


def _is_table(host: Host) -> bool:
    """What an earlier merge wrote says itself how it is read."""
    path = Path(host.path)
    if not path.is_file() or saved_reading(path)[0]:
        return False
    entry = claimant(path)
    return bool(host.time_column) or (
        entry.name in ("table", "vcd") if entry else is_named_as_table(path)
    )


def _opened(job: Job) -> Job:
    """Give each table its timing. A lone device that becomes CTF is opened when it is read."""
    hosts = [*filter(_is_table, job.hosts)]
    devices = [each for each in job.devices if each.path is not None]
    if not hosts and len(devices) <= (job.to != "same"):
        return job
    from unwarp.merging.opening import with_timings  # brings in pyarrow

    parties: list[Host | Device] = [*hosts, *devices]
    timed: dict[int, Any] = dict(zip(map(id, parties), with_timings(parties), strict=True))
    for each in devices if job.to == "same" else ():
        keeps = not each.layout and Path(str(each.path)).is_file()
        timed[id(each)] = replace(timed[id(each)], keeps_format=keeps)
    new = ([timed.get(id(party), party) for party in each] for each in (job.hosts, job.devices))
    return replace(job, hosts=next(new), devices=next(new))


def _as_device(host: TableHost) -> TableDevice:
    from unwarp.tables.timing import Timing

    timing = Timing(host.timing.table, host.timing.options, device=True)
    own = {key: getattr(host, key) for key in _OF_HOSTS}
    return TableDevice(host.path, **own, timing=timing, is_path=True, keeps_format=True)


def _wraps(host: TableHost) -> bool:
    """Whether whole numbers of a unit are a narrow counter's, as a microcontroller's `micros()`."""
    timing = _as_device(host).timing
    stamps = (stamps for _, stamps in timing.blocks())
    if timing.is_spelled or not 0 <= (first := next(stamps, np.full(1, -1)))[0] < 2**32:
        return False
    with suppress(UnwarpError):  # at a fraction further down
        return Readings(chain([first], stamps)).wraps
    return False


def with_tables(job: Job, settings: Settings, flagged: int) -> Job:
    """Return the job with its tables opened, and the counters among its hosts as first devices.

    `settings` are for those and for its last `flagged` devices. If there are none, they make
    devices of all the tables that are to be moved.
    """
    for name in settings.keys() - set(_SETTINGS):
        advice = "State how tables are read with unwarp.reading."
        raise UnwarpError(None, f'"{name}" is none of {", ".join(_SETTINGS)}', advice)
    job = _opened(job)
    named = (h for h in job.hosts if job.reference == (h.name or Path(h.path).name))
    reference = next(named, None) if job.reference else job.hosts[0]
    tables = [host for host in job.hosts if isinstance(host, TableHost) and not host.same_clock]
    counters = [host for host in tables if host.timing.counts or _wraps(host)]
    if not (counters or flagged) and any(settings.values()):
        counters = [host for host in tables if host is not reference]
    split = len(job.devices) - flagged
    devices = shared_out([*map(_as_device, counters), *job.devices[split:]], settings)
    own = dict(zip(map(id, counters), devices, strict=False))
    first = own.pop(id(reference), None)
    if first and len(devices) > 1:  # what is given once is meant for the devices that move
        single = [name for name, values in settings.items() if len(values) == 1]
        is_alike = isinstance(first, TableDevice) and is_counter(first.timing.name)
        unset: dict[str, Any] = {name: None for name in single if not (is_alike and name == "hz")}
        first = replace(first, **unset)
    job = replace(
        job,
        hosts=[host for host in job.hosts if id(host) not in own],
        devices=[*own.values(), *job.devices[:split], *devices[len(counters) :]],
    )
    if first and isinstance(reference, TableHost):
        timed = _as_reference(reference, first, job)
        job = replace(job, hosts=[timed if host is reference else host for host in job.hosts])
    return job


def _as_reference(host: TableHost, device: Device, job: Job) -> TableHost:
    """A counter becomes a timeline at its nominal rate, or at the rate that the others show."""
    from unwarp.tables.timing import Timing

    table, tick_ns, limits = host.timing.table, host.timing.tick_ns, host.limits or job.limits
    others, notes = [each for each in job.hosts if each is not host], []
    if device.arrival_column or device.samples:
        cause = "gives the reference clock, so its samples or arrivals have nothing to move"
        raise UnwarpError(host.path, cause, "Name it after the trace, or use --match.")
    if device.hz is not None:
        tick_ns = SECOND / rate_of(device.hz)
    elif not tick_ns:
        probe = replace(job, hosts=others, devices=[device], reference=None)
        if not (others and job.match):
            cause = "gives the reference clock, and the rate of its ticks is not stated"
            advice = f"State it, as in --time-unit {Path(host.path).name}=ns, or with --hz."
            raise UnwarpError(host.path, cause, advice)
        (node,) = open_inputs(probe).devices
        tick_ns, limits = SECOND / node.hz, node.limits
        notes.append(f"Its ticks were taken as {float(node.hz):,.9g} Hz, which the others show.")
    seen = Readings(stamps for _, stamps in host.timing.blocks())
    bits = limits.bits if limits.states_bits else seen.width if seen.wraps else 64
    options = {**host.timing.options, "time_unit": f"{tick_ns}ns"}
    if seen.width <= bits < 64:
        options["bits"] = str(int(bits))
        notes.append(f"Its counter was unwrapped at {bits} bits.")
    return replace(host, time_unit=options["time_unit"], timing=Timing(table, options), notes=notes)
