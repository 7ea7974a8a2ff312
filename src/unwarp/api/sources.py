"""`unwarp.sources`: where the recorder's C library lies in this installation."""

from pathlib import Path
from typing import NamedTuple


class Sources(NamedTuple):
    """Compile `files` as C11 with -pthread, and your own code with `include` on its path."""

    include: Path
    files: tuple[Path, ...]


def sources() -> Sources:
    """Return the folder of `unwarp_record.h`, and the recorder's C files."""
    folder = Path(__file__).resolve().parents[1] / "record"
    return Sources(folder / "include", tuple(sorted(folder.glob("*.c"))))
