"""Open the tables of hosts and devices together, so that each takes the options meant for it."""

from collections.abc import Sequence
from pathlib import Path

from unwarp import formats
from unwarp.formats.tabular import opened
from unwarp.merging.job import Device, Host, TableDevice, TableHost
from unwarp.tables import open_table
from unwarp.tables.choosing import own_options
from unwarp.tables.names import stated_names
from unwarp.tables.table import Table
from unwarp.tables.timing import Timing

_READING = ("time_column", "time_unit", "signal", "name_column")


def _firm(party: Host | Device) -> dict[str, str]:
    stated = {key: value for key in _READING if (value := getattr(party, key, None))}
    return {k: v for k, v in stated.items() if (k, v) != ("time_column", Device.time_column)}


def with_timings(parties: Sequence[Host | Device]) -> list[TableHost | TableDevice]:
    options, firm, tables = formats.stated(), list(map(_firm, parties)), []
    for party, own in zip(parties, firm, strict=True):
        assert party.path is not None
        column = own.get("time_column") or options.get("time_column")
        if isinstance(party, Host):
            tables.append(opened(Path(party.path), column))
        else:
            tables.append(open_table(party.path, party.layout, stated_names(column) or ["ticks"]))
    found: list[TableHost | TableDevice] = []
    for party, table, own in zip(parties, tables, own_options(tables, options, firm), strict=True):
        if isinstance(party, Host):
            found.append(TableHost(**vars(party), timing=Timing(table, own)))
        else:
            found.append(TableDevice(**vars(party), timing=_counting(table, own)))
    return found


def device_timing(device: Device, table: Table) -> Timing:
    """Return the timing of a device's table that was opened alone."""
    return _counting(table, *own_options([table], formats.stated(), [_firm(device)]))


def _counting(table: Table, own: dict[str, str]) -> Timing:
    own = {"time_column": "ticks", **own} if table.find("ticks") is not None else own
    return Timing(table, own, device=True)
