"""A device's log as CSV, JSON Lines or binary records, a host's table, and files of evidence."""

import json
import struct
from datetime import UTC, datetime

from jobs.clocks import SECOND
from jobs.formats.base import TODAY_NS, File, Format, Written, seal, stamps_of
from jobs.traffic import Record

NAMES = ("idle", "start", "done")


class Csv(Format):
    name, suffix, flags = "CSV", ".csv", ()

    def __init__(self, random):
        super().__init__(random)
        self.separator, self.ending = random.choice(",,,;\t"), random.choice(("\n", "\r\n"))
        self.is_hexadecimal, self.ticks_last = random.random() < 0.2, random.random() < 0.5

    def table(self, path, records):
        """Write records whose kind is one of NAMES, and whose value, if any, is an arrival."""
        rows = []
        for r in records:
            row = {"event": r.kind, "ident": r.ident, "key": r.key, "seal": seal(r.ident)}
            row |= {"arrival_ns": r.values[0]} if r.values else {}
            rows.append(row | {"ticks": r.stamp} if self.ticks_last else {"ticks": r.stamp} | row)
        head, parts = self.encoded(rows)
        write = File.joined if self.flags else File.of_lines
        file = write(path.with_suffix(self.suffix), head, records, parts)
        if head and list(rows[0])[-1] == "seal":  # any number will do there, however short
            for row, (_, end) in zip(rows, file.spans.values(), strict=True):
                end -= len(self.ending)
                file.clean_ends.update(range(end - len(str(row["seal"])) + 1, end))
        return file

    def encoded(self, rows):
        """Return the head of a file, and the bytes of each row."""

        def line(cells):
            return (self.separator.join(map(str, cells)) + self.ending).encode()

        if self.is_hexadecimal:
            rows = [row | {"ticks": hex(row["ticks"])} if "ticks" in row else row for row in rows]
        return line(rows[0]), [line(row.values()) for row in rows]


class JsonLines(Csv):
    name, suffix = "JSON Lines", ".jsonl"

    def encoded(self, rows):
        return b"", [(json.dumps(row) + self.ending).encode() for row in rows]


class Binary(Csv):
    name, suffix = "binary table", ".bin"

    def __init__(self, random):
        super().__init__(random)
        self.order = random.choice("<>")

    def encoded(self, rows):
        bits = {name: 64 if name in ("ticks", "arrival_ns") else 32 for name in rows[0]}
        layout = self.order + ",".join(f"{name}:u{size}" for name, size in bits.items())
        names = ",".join(f"{at}={name}" for at, name in enumerate(NAMES, 1))
        self.flags = ("--layout", layout, "--names", names)
        packing = struct.Struct(self.order + "".join("IQ"[size // 64] for size in bits.values()))
        numbered = (row | {"event": NAMES.index(row["event"]) + 1} for row in rows)
        return b"", [packing.pack(*row.values()) for row in numbered]

    def mistaken_layout(self):
        layout = self.flags[1]
        other_order = "<>"[self.order == "<"] + layout[1:]
        return self.random.choice((other_order, layout.replace("ticks:u64", "ticks:u32")))


class Timed(Format):
    """A host's events as a table whose times are whole numbers, decimal seconds or dates."""

    most_cpus = 1

    def __init__(self, random):
        super().__init__(random)
        self._text = random.choice((Csv, Csv, JsonLines))(random)
        self.name, self.digits = self._text.name, random.choice((6, 6, 9))
        self.hz, self.spelling = 10**self.digits, random.choice(("whole", "seconds", "date"))
        self.origin_ns = TODAY_NS if self.spelling == "date" else random.choice((0, TODAY_NS))

    def _time(self, stamp):
        count = self.origin_ns * self.hz // SECOND + stamp
        seconds, part = divmod(count, self.hz)
        if self.spelling == "whole":
            return {"time_us" if self.digits == 6 else "time_ns": count}
        if self.spelling == "date" and seconds < 2**33:
            day = datetime.fromtimestamp(seconds, UTC)
            return {"time": f"{day:%Y-%m-%dT%H:%M:%S}.{part:0{self.digits}d}Z"}
        return {
            "time" if self.spelling == "date" else "Time [s]": f"{seconds}.{part:0{self.digits}d}"
        }

    def write(self, path, streams):
        (records,) = streams
        rows = [
            {"event": r.kind, "ident": r.ident, "key": r.key, "seal": seal(r.ident)}
            | self._time(r.stamp)
            for r in records
        ]
        head, lines = self._text.encoded(rows)
        file = File.of_lines(path.with_suffix(self._text.suffix), head, records, lines)
        return Written(file.path, [file], self.origin_ns, stamps_of(streams))


def write_evidence(random, path, rows):
    """Write rows, given as dictionaries. Their identities are negative, and so no event's."""
    form = random.choice((Csv, Csv, JsonLines))(random)
    head, lines = form.encoded(rows) if rows else (b"", [])
    records = [Record(-1 - at, 0) for at in range(len(rows))]
    return File.of_lines(path.with_suffix(form.suffix), head, records, lines)
