"""What a running recorder has committed, as a finished trace in a temporary folder.

Its files are copied as those of a recorder that died between two events, and that copy is finished
by the code that a close would run. The recorder is neither stopped nor locked.
"""

import shutil
import tempfile
import weakref
from pathlib import Path

import numpy as np

from unwarp.checks.watch import STILL_RUNNING
from unwarp.finding import Place
from unwarp.formats.ctf.follow.rings import MANIFEST, Ring
from unwarp.formats.ctf.read.trace import CtfTrace, open_folders
from unwarp.formats.ctf.recording import BUFFERS, with_bounds
from unwarp.native.recorder import recover


def snapshot(folder: Path) -> CtfTrace:
    """Raises FileNotFoundError if the recorder closes meanwhile."""
    temporary = Path(tempfile.mkdtemp(prefix="unwarp-"))
    try:
        _copy(folder / BUFFERS, temporary / "copy" / BUFFERS)
        recover(temporary / "copy", temporary / "so-far")
        shutil.rmtree(temporary / "copy")
        (plain,) = open_folders([temporary / "so-far"])
        assert isinstance(plain, CtfTrace)
        trace = with_bounds(plain)
    except BaseException:
        shutil.rmtree(temporary, ignore_errors=True)
        raise
    # Every copy of a stream shares the catalog, and a recording always has a stream.
    weakref.finalize(trace.streams[0].catalog, shutil.rmtree, temporary, ignore_errors=True)
    running = STILL_RUNNING.at(Place(str(folder), detail="A recorder holds its lock."))
    trace.name, trace.path, trace.findings = folder.name, folder, [running, *trace.findings]
    return trace


def _copy(source: Path, target: Path) -> None:
    """Events go first, so that the copy has all the declarations and samples that they need."""
    target.parent.mkdir(parents=True)
    buffers = np.asarray(np.memmap(source, np.uint8, "r"))
    emptied = np.asarray(np.memmap(target, np.uint8, "w+", shape=buffers.shape))
    emptied[: MANIFEST.itemsize] = buffers[: MANIFEST.itemsize]
    manifest = buffers[: MANIFEST.itemsize].view(MANIFEST)[0]
    for cpu in range(manifest["cpus"]):
        ring, name = Ring(buffers, manifest, cpu), f"cpu-{cpu}"
        with target.with_name(name).open("wb") as spool:
            spool.writelines(ring.so_far(source.with_name(name), Ring(emptied, manifest, cpu)))
    for path in (*source.parent.glob("device-*"), source.with_name("events")):
        shutil.copyfile(path, target.with_name(path.name))
