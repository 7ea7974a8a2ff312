"""CTF 1.8 and CTF 2, with full, narrow and compact stamps, in packets or bare."""

import struct
import uuid
from itertools import pairwise

from jobs.clocks import SECOND
from jobs.formats.base import TODAY_NS, File, Format, Written, seal
from jobs.traffic import KINDS, SAMPLE, SEND
from support import ctf, ctf2, network

_FIELDS = {"ident": 32, "key": 32, "seal": 32}
_SAMPLE_FIELDS = _FIELDS | {"ticks": 64, "before": 64, "after": 64}
_CLASSES = {kind: _SAMPLE_FIELDS if kind == SAMPLE else _FIELDS for kind in KINDS}
_BITS = {"full": 64, "narrow32": 32, "narrow16": 16, "compact": 27}


class Ctf(Format):
    name, holds_samples = "CTF 1.8", True
    headers = ("full", "full", "compact", "compact", "narrow32", "narrow16")

    def __init__(self, random):
        super().__init__(random)
        self.hz = random.choice((SECOND, SECOND, SECOND, 10**6, 19_200_000, 32_768))
        self.origin_ns = random.choice((0, TODAY_NS + random.randrange(10**6) * SECOND))
        self.is_framed, self.per_packet = random.random() < 0.8, random.choice((8, 40, 1000))
        self.ends_at_next = random.random() < 0.5  # as in LTTng; else at its own last event
        self.extends_falls = random.random() < 0.5  # a compact header sees that the clock fell
        self.use(random.choice(self.headers))

    def use(self, header):
        self.header = header
        self.period = 2 ** _BITS[header] if header.startswith("narrow") else None
        self.most_cpus = 4 if self.is_framed else 1

    def write(self, path, streams):
        identity = uuid.UUID(int=self.random.getrandbits(128))
        clock = f'freq = {self.hz}; offset_s = {self.origin_ns // SECOND}; uuid = "{identity}";'
        classes = [
            (kind, " ".join(f"uint{bits}_t {name};" for name, bits in fields.items()))
            for kind, fields in _CLASSES.items()
        ]
        trace = ctf.Trace(path, self.header, self.is_framed, clock, classes=classes)
        self.describe(path, identity)
        written = Written(path, [], self.origin_ns, [])
        for cpu, records in enumerate(streams):
            packets = self._packets(records)
            file = trace.stream(*packets, name=f"chan_{cpu}")
            written.files.append(self._file(trace, file, records))
            self._read(packets, written)
        if self.period and not self.is_framed:  # the first stamp is all that is known of its lap
            laps = streams[0][0].stamp // self.period
            written.origin_ns -= laps * self.period * SECOND // self.hz
        return written

    def describe(self, path, identity):
        """Replace the metadata, in a dialect that needs to."""

    def _packets(self, records):
        events, previous = [], None
        for each in records:
            payload = struct.pack("<3I", each.ident, each.key, seal(each.ident))
            payload += struct.pack(f"<{len(each.values)}Q", *each.values)
            extended = previous is None or (self.extends_falls and each.stamp < previous)
            events.append(ctf.Event(each.stamp, 0, KINDS.index(each.kind), extended, payload))
            previous = each.stamp
        size = self.per_packet if self.is_framed else len(events)
        packets = ctf.packets_of(events, size)
        # A packet is opened and closed by the clock, whatever order its records are stored in.
        stamps = [each.stamp for each in sorted(records, key=lambda each: each.instant)]
        for packet, at in zip(packets, range(0, len(events), size), strict=True):
            packet.begin = stamps[at]
            packet.end = stamps[min(at + size - (not self.ends_at_next), len(stamps) - 1)]
        return packets

    def _file(self, trace, path, records):
        size, starts = path.stat().st_size, trace.offsets[path.name]
        edges = [*trace.packet_offsets[path.name], size]
        following = dict(pairwise(sorted({*starts, *edges})))
        spans = {r.ident: (at, following[at]) for r, at in zip(records, starts, strict=True)}
        if not self.is_framed:
            return File(path, spans, {*starts, size}, is_bare=True)
        return File(path, spans, set(edges), list(pairwise(edges)))

    def _read(self, packets, written):
        """Widen the stamps as the specification says: low bits that fall have wrapped once."""
        values, period = [], 2 ** _BITS[self.header]
        for packet in packets:
            value = previous = packet.begin
            values += [value] * self.is_framed
            for event in packet.events:
                is_full = self.header == "full" or (
                    self.header == "compact"
                    and (event.extended or event.ticks - previous >= period)
                )
                value = event.ticks if is_full else value + (event.ticks - value) % period
                values.append(value)
                previous = event.ticks
            if self.is_framed:
                values.append(packet.end)
                written.hides_laps |= bool(self.period) and previous > value
        written.as_read.append(values)


class Ctf2(Ctf):
    name, headers = "CTF 2", ("full", "full", "narrow32", "narrow16")

    def describe(self, path, identity):
        def number(bits, *roles):
            return ctf2.fixed(length=bits, alignment=8, **({"roles": roles} if roles else {}))

        stamp = {"timestamp": number(_BITS[self.header], "default-clock-timestamp")}
        kind = {"id": number(8, "event-record-class-id")}
        header = ctf2.structure(**(stamp | kind if self.period else kind | stamp))
        trace, stream = {}, {"event_record_header_field_class": header}
        if self.is_framed:
            trace["packet_header_field_class"] = ctf2.structure(
                magic=number(32, "packet-magic-number"), stream=number(64, "data-stream-id")
            )
            stream["packet_context_field_class"] = ctf2.structure(
                begin=number(64, "default-clock-timestamp"),
                end=number(64, "packet-end-default-clock-timestamp"),
                content=number(64, "packet-content-length"),
                total=number(64, "packet-total-length"),
                sequence=number(64, "packet-sequence-number"),
                discarded=number(64, "discarded-event-record-counter-snapshot"),
                cpu_id=number(32),
            )
        clock = {"id": "c", "name": "c", "uid": str(identity), "frequency": self.hz}
        clock["offset_from_origin"] = {"seconds": self.origin_ns // SECOND}
        clock |= {"origin": "unix-epoch"} if self.origin_ns else {}
        events = [
            ctf2.field(
                "event-record-class",
                id=at,
                name=kind,
                payload_field_class=ctf2.structure(**{n: number(b) for n, b in fields.items()}),
            )
            for at, (kind, fields) in enumerate(_CLASSES.items())
        ]
        (path / "metadata").write_bytes(
            ctf2.fragments(
                ctf2.field("trace-class", **trace),
                ctf2.field("clock-class", **clock),
                ctf2.field("data-stream-class", default_clock_class_id="c", **stream),
                *events,
            )
        )


class KernelTcp(Format):
    """Segments as lttng-modules records them. A key is a sequence number."""

    name, most_cpus = "CTF 1.8", 1

    def write(self, path, streams):
        (records,) = streams
        network.write_host(path, [(r.stamp, r.ident, r.kind != SEND, r.key) for r in records])
        return Written(path, [], network.EPOCH_NS, [])

    def identify(self, event):
        return event["fields"]["skbaddr"]
