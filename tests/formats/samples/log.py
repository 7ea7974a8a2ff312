import json
import logging
from datetime import UTC, datetime

from formats.samples import Sample, as_file
from support.logs import journal_entry, moment


def _python(times):
    """As `logging` writes it, with a formatter that gives ISO 8601."""
    formatter, lines = logging.Formatter("%(stamp)s %(levelname)s %(name)s: %(message)s"), []
    for number, time_ns in enumerate(times):
        fields = {"stamp": moment(time_ns).isoformat(timespec="microseconds"), "name": "app"}
        record = logging.makeLogRecord(fields | {"levelname": "INFO", "msg": f"send id={number}"})
        lines.append(formatter.format(record) + "\n")
    return "".join(lines).encode()


def _read_python(path):
    stamps = (datetime.fromisoformat(line.split()[0]) for line in path.read_text().splitlines())
    return [(each - datetime.fromtimestamp(0, UTC)) // each.resolution * 1000 for each in stamps]


def _candump(times):
    return "".join(f"({t // 10**9}.{t // 1000 % 10**6:06}) can0 1A0#0102\n" for t in times).encode()


def _journal(times):
    entries = (journal_entry(t, t - times[0], f"send id={n}") for n, t in enumerate(times))
    return "".join(json.dumps(each, separators=(",", ":")) + "\n" for each in entries).encode()


SAMPLES = {
    "iso-log": Sample(as_file(_python), _read_python),
    "candump": Sample(as_file(_candump), None),
    "journal": Sample(as_file(_journal), None),
}
