"""Outputs that appear whole or not at all, and never on top of an input."""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from unwarp.errors import UnwarpError

AnyPath = str | os.PathLike[str]
#: Given a folder that is in the way, returns a file in it that unwarp did not write, if any.
Stranger = Callable[[Path], Path | None]

#: The folder inside an output that holds our own files. CTF readers do not look there.
SIDE_FOLDER = "unwarp"
#: How each file in it starts.
SIDE_FILE = re.compile(rb'\{"format": ?"unwarp-')
#: Temporary folders that exist now, for whoever must end the process without unwinding it.
UNFINISHED: set[Path] = set()
_DEVICE_NAMES = re.compile(r"con|prn|aux|nul|com\d|lpt\d", re.IGNORECASE)


def file_names(texts: Iterable[str]) -> dict[str, str]:
    """Give each text from a trace a plain file name, distinct also where case is ignored.

    None starts with a dot or an underscore: tools that read folders of data skip those.
    """
    plain = {text: re.sub(r"[^A-Za-z0-9_-]", "_", text)[:100].lstrip("_-") for text in texts}
    names, taken = {}, set()
    for text in sorted(plain, key=lambda each: (plain[each] != each, each)):
        name = stem = (plain[text] or "unnamed") + "_" * bool(_DEVICE_NAMES.fullmatch(plain[text]))
        number = 1
        while name.lower() in taken:
            number += 1
            name = f"{stem}-{number}"
        taken.add(name.lower())
        names[text] = name
    return names


def check_target(
    target: Path, force: bool, inputs: Iterable[Path] = (), stranger: Stranger | None = None
) -> None:
    """Refuse a target that would change an input, may not be replaced, or cannot be made.

    Only an output that is a folder has a `stranger`. A file never replaces a folder.
    """
    resolved = target.resolve()
    for source in inputs:
        if source.resolve().is_relative_to(resolved) or resolved.is_relative_to(source.resolve()):
            raise UnwarpError(
                target,
                f"the output overlaps the input {source}, and inputs are never changed",
                "Choose an output outside it.",
            )
    if Path.cwd().is_relative_to(resolved):
        raise UnwarpError(target, "the output would replace the current folder", "Name a new one.")
    if target.is_dir() and not stranger:
        raise UnwarpError(target, "is a folder, and this output is one file", "Name the file.")
    occupied = any(target.iterdir()) if target.is_dir() else target.exists()
    if stranger and target.is_dir() and (file := stranger(target)):
        cause = f"already exists, and holds {file}, which is no part of an earlier output"
        raise UnwarpError(target, cause, "Choose another name: --force never deletes such a file.")
    if occupied and not force:
        raise UnwarpError(target, "already exists", "Choose another name, or pass --force.")
    if occupied and not (target.is_dir() or target.is_file()):
        raise UnwarpError(target, "is neither a file nor a folder", "Choose another name.")
    folder = next(parent for parent in resolved.parents if parent.exists())
    if not folder.is_dir() or not os.access(folder, os.W_OK | os.X_OK):
        cause = f"cannot be created: {folder} is not a folder that you may write to"
        raise UnwarpError(target, cause, "Choose another place.")


@contextmanager
def staged(
    target: Path, force: bool, inputs: Iterable[Path] = (), stranger: Stranger | None = None
) -> Iterator[Path]:
    """Yield a path at which to create a file or a folder, then rename it to `target`.

    After a kill, only a hidden `.NAME.*.partial` folder is left beside the target.
    """
    import shutil
    import tempfile

    check_target(target, force, inputs, stranger)
    final = target.resolve()
    try:
        final.parent.mkdir(parents=True, exist_ok=True)
        stage = Path(tempfile.mkdtemp(".partial", f".{final.name[:100]}.", final.parent))
    except OSError as error:
        raise UnwarpError(target, f"cannot be created: {error.strerror}") from None
    new, old = stage / "new" / final.name, stage / "old"
    UNFINISHED.add(stage)
    try:
        new.parent.mkdir()
        yield new
        if os.path.lexists(final) and (final.is_dir() or new.is_dir()):
            check_target(target, force, (), stranger)  # the work may have taken hours
            final.rename(old)
        new.replace(final)
    except OSError as error:
        if error.filename and not Path(os.fsdecode(error.filename)).is_relative_to(stage):
            raise
        raise UnwarpError(
            target,
            f"cannot be written: {error.strerror or error}",
            "Nothing was left under that name. Free some space, or write elsewhere.",
        ) from None
    finally:
        if old.exists() and not final.exists():
            old.rename(final)
        shutil.rmtree(stage, ignore_errors=True)
        UNFINISHED.discard(stage)
