import csv
import json
from datetime import UTC, datetime, timedelta
from decimal import Decimal

from formats.samples import Sample, as_file

_EPOCH = datetime.fromtimestamp(0, UTC)


def _text(header, line, spell, encoding="utf-8"):
    def contents(times):
        rows = (line.format(spell(time_ns), n) for n, time_ns in enumerate(times))
        return "".join([header, *rows]).encode(encoding)

    return as_file(contents)


def _seconds(time_ns):
    return f"{Decimal(time_ns).scaleb(-9):.6f}"


def _date(time_ns):
    return (_EPOCH + timedelta(microseconds=time_ns // 1000)).isoformat(timespec="microseconds")


def _read_csv(path):
    with path.open(newline="") as file:
        return [int(Decimal(row["Time [s]"]).scaleb(9)) for row in csv.DictReader(file)]


def _read_json(path):
    dates = (json.loads(line)["time"] for line in path.read_text().splitlines())
    micro = timedelta(microseconds=1)
    return [(datetime.fromisoformat(each) - _EPOCH) // micro * 1000 for each in dates]


SAMPLES = {
    "CSV of seconds": Sample(
        _text("n,event,Time [s]\r\n", "{1},tick,{0}\r\n", _seconds), _read_csv
    ),
    "UTF-16 of hexadecimal": Sample(
        _text("event;time_ns;n\n", 'é; "{0}";{1}\n', hex, "utf-16"), None, 16
    ),
    "JSON Lines of dates": Sample(
        _text("", '{{"event": "tick", "time": "{0}", "n": {1}}}\n', _date), _read_json
    ),
}
