"""The entry points of value change dumps."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from unwarp.formats import Options
from unwarp.formats.base import SURE, Format, Rewrite
from unwarp.model import Trace
from unwarp.tables import is_vcd


class Vcd(Format):
    def claim(self, head: bytes) -> float:
        return SURE * is_vcd(head.replace(b"\0", b"").decode("ascii", "ignore"))

    def open(self, paths: Sequence[Path], options: Options) -> Iterable[Trace]:
        from unwarp.formats.tabular import open_tables

        own = {key: options[key] for key in ("signal", "time_unit") if key in options}
        return open_tables(paths, own)

    def write(self, rewrite: Rewrite) -> None:
        from unwarp.formats.vcd.write import write_vcd

        write_vcd(rewrite.trace.streams[0], rewrite.target(rewrite.trace.path))


FORMAT = Vcd()
