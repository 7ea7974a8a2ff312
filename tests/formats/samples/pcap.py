from formats.samples import Sample, as_file
from support import captures
from support.needs import program


def _frames(times):
    packets = (captures.Packet("192.0.2.1", "192.0.2.2", seq=n) for n in range(len(times)))
    return list(zip(times, (each.framed() for each in packets), strict=True))


def _pcapng(times):
    section = captures.Section(">").interface(digits=6)
    for record in _frames(times):
        section.packet(*record, comment="kept")
    return section


def _wireshark(path):
    program("tshark"), program("tcpdump")
    times = [row[0] for row in captures.tshark(path)]
    assert times == [row[0] for row in captures.tcpdump(path)]
    return times


SAMPLES = {
    "pcap": Sample(as_file(lambda times: captures.pcap(_frames(times))), _wireshark),
    "pcapng": Sample(as_file(_pcapng), _wireshark),
}
