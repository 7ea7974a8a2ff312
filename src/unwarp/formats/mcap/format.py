"""The entry points of MCAP bags. The makers' library is imported once a bag is met."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from unwarp.errors import UnwarpError, needing
from unwarp.formats import Options
from unwarp.formats.base import SURE, Format, Rewrite
from unwarp.model import Trace

_MAGIC = b"\x89MCAP0\r\n"


def _stated(options: Options) -> list[tuple[str, str]]:
    items = (each.partition("=") for each in options.get("stamps", "").split(",") if each.strip())
    pairs = [
        (topic.strip(), who.strip().rstrip("/") if sign else "other") for topic, sign, who in items
    ]
    if not all(map(all, pairs)):
        advice = "Write it like /scan=other,/camera/*=recorder."
        raise UnwarpError("--stamps", f'"{options["stamps"]}" lacks a topic or a clock', advice)
    return pairs


class Mcap(Format):
    def claim(self, head: bytes) -> float:
        return SURE * head.startswith(_MAGIC)

    def check(self, options: Options) -> None:
        _stated(options)

    def open(self, paths: Sequence[Path], options: Options) -> Iterable[Trace]:
        with needing("mcap pyyaml", "an MCAP bag", paths[0]):
            from unwarp.formats.mcap.trace import open_bags
        return open_bags(paths, _stated(options))

    def relate(self, traces: Sequence[Trace]) -> None:
        from unwarp.formats.mcap.publishers import relate
        from unwarp.formats.mcap.trace import Bag

        bags = [each for each in traces if isinstance(each, Bag) and not each.is_ours]
        if bags:
            relate(list(dict.fromkeys(bag.recording for bag in bags)))
        for bag in bags:
            bag.streams = bag.arranged()

    def write(self, rewrite: Rewrite) -> None:
        from unwarp.formats.mcap.trace import Bag, write_copy

        assert isinstance(rewrite.trace, Bag)
        write_copy(rewrite.trace, rewrite.target(rewrite.trace.path))


FORMAT = Mcap()
