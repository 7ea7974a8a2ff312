"""Record entries of pinned.json from the `unwarp` that Python finds.

    python tests/release/record.py                      # all of them, at a release
    python tests/release/record.py 'fix ctf/tc-ros2'    # one
    python tests/release/record.py '* ctf/tc-ros2'      # those that match a pattern

A command that refuses its input pins nothing, so that a later release may accept it.
"""

import sys
import tempfile
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from release import pins
from release.running import Refused
from support.needs import SHARED_TRACES


def main(patterns):
    if not SHARED_TRACES.is_dir():
        sys.exit("the corpus of real traces is not in ../shared/traces")
    entries, possible = pins.load(), set(pins.names())
    known = sorted(possible | set(entries))
    chosen = [[name for name in known if fnmatchcase(name, pattern)] for pattern in patterns]
    if not all(chosen):
        sys.exit(f"no entry matches {patterns[chosen.index([])]!r}")
    for name in sorted(set().union(*chosen)):
        old = entries.pop(name, None)
        with tempfile.TemporaryDirectory() as folder, suppress(Refused):
            if name in possible:
                entries[name] = pins.observe(name, Path(folder))
        if entries.get(name) != old:
            print("changed" if name in entries else "removed", name)
    pins.save(entries)


if __name__ == "__main__":
    main(sys.argv[1:] or ["*"])
