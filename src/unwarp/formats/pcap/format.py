"""The entry points of packet captures."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from unwarp.errors import UnwarpError
from unwarp.formats import Options
from unwarp.formats.base import SURE, Format, Rewrite
from unwarp.formats.pcap.fields import catalog_of
from unwarp.formats.pcap.layout import ORDER_MARKS, PCAP_MAGICS, SECTION, Layout, Section
from unwarp.formats.pcap.stream import PacketStream
from unwarp.model import Trace
from unwarp.threads import map_in_order
from unwarp.unpack import unpacked

_PATCHED_MAGICS = (b"\xa1\xb2\xcd\x34", b"\x34\xcd\xb2\xa1")  # its records have longer headers


@dataclass(eq=False, kw_only=True)
class _Capture(Trace):
    sections: list[Section]


class Pcap(Format):
    def claim(self, head: bytes) -> float:
        is_pcapng = head.startswith(SECTION) and head[8:12] in ORDER_MARKS
        return SURE * (is_pcapng or head[:4] in PCAP_MAGICS)

    def explain(self, path: Path, head: bytes) -> UnwarpError | None:
        if not head.startswith(_PATCHED_MAGICS):
            return None
        advice = "Convert it first: editcap -F pcapng OLD NEW"
        return UnwarpError(path, "is a capture from a patched tcpdump, which is not read", advice)

    def open(self, paths: Sequence[Path], options: Options) -> Iterator[Trace]:
        for path, layout in zip(paths, map_in_order(Layout, paths), strict=True):
            streams: dict[str, PacketStream] = {}
            catalogs = cache(catalog_of)  # a rule tells traces apart by their classes
            for number, section in enumerate(layout.sections, 1):
                for own in (each for each in section.interfaces if each.packets):
                    name = own.name or f"interface{own.number}"
                    name += f".{number}.{own.number}" * (name in streams)
                    streams[name] = PacketStream(name, path, section, own, catalogs(section.clock))
            machine = layout.sections[0].machine
            environment = {"machine": machine} if machine else {}
            contents = list(streams.values()), environment, layout.findings.worst_first()
            yield _Capture(path.name, path, "pcap", *contents, sections=layout.sections)

    def write(self, rewrite: Rewrite) -> None:
        from unwarp.formats.pcap.write import write_capture

        trace = rewrite.trace
        assert isinstance(trace, _Capture)
        streams = [each for each in trace.streams if isinstance(each, PacketStream)]
        write_capture(unpacked(trace.path)[0], rewrite.target(trace.path), trace.sections, streams)


FORMAT = Pcap()
