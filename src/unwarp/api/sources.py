"""`unwarp.sources`: where the C libraries lie in this installation."""

from pathlib import Path
from typing import NamedTuple

from unwarp.errors import UnwarpError

#: For each library, the folder of its C files and that of its header.
LIBRARIES = {
    "record": ("record", "record/include"),
    "live": ("live", "live/include"),
    "tiny": ("record/tiny", "record/tiny"),
}


class Sources(NamedTuple):
    """Compile `files` as C11, and your own code with `include` on its path."""

    include: Path
    files: tuple[Path, ...]


def sources(library: str = "record") -> Sources:
    """Return the folder of a library's header, and its C files.

    `record` is the recorder, which needs -pthread, `tiny` its core for microcontrollers, and
    `live` the live clock.
    """
    if library not in LIBRARIES:
        raise UnwarpError(library, "is not a C library", f"They are: {', '.join(LIBRARIES)}.")
    folder, include = (Path(__file__).resolve().parents[1] / each for each in LIBRARIES[library])
    return Sources(include, tuple(sorted(folder.glob("*.c"))))
