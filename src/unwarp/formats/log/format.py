"""The entry points of logs."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from unwarp import formats, limits
from unwarp.errors import UnwarpError
from unwarp.formats import Options
from unwarp.formats.base import HEAD_BYTES, Format, Rewrite
from unwarp.formats.log.dialects import Dialect, bare_lines, dialect_of, own_dialect
from unwarp.formats.log.wide import narrow_head, narrowed
from unwarp.model import Trace
from unwarp.unpack import head_of

#: A log may quote a trace as text, which is then what is wanted; but not if --line fits.
_LINES, _JOURNAL, _OWN = 0.25, 0.55, 0.7
_ADVICE = r"The group `time` must hold a date or a number, as in '(?P<time>\S+) (?P<event>\w+)'."
_ENTRY = re.compile(rb'(?m)^(?:\xef\xbb\xbf)?(?:\{.*|\t)"__REALTIME_TIMESTAMP" ?: ?"\d')


def _is_text(head: bytes) -> bool:
    """A crash leaves a run of NULs in a log. Binary data has them all over."""
    return len(re.findall(rb"\0+", head)) <= max(head.count(b"\n") // 8, 2)


def _own(head: bytes, options: Options) -> Dialect | None:
    """Return the dialect of --line, if it was given and fits some line."""
    if "line" not in options:
        return None
    import numpy as np

    from unwarp.formats.log.lines import cut_out
    from unwarp.formats.log.matches import matched
    from unwarp.spelling.dates import are_dates
    from unwarp.spelling.decimals import Decimals
    from unwarp.spelling.spans import Spans

    dialect = own_dialect(options["line"])
    lines = bare_lines(head, HEAD_BYTES) or [b""]
    sizes = np.array([len(line) for line in lines])
    data = np.frombuffer(b"".join(lines), np.uint8)
    groups = matched(cut_out(data, starts := sizes.cumsum() - sizes, sizes), dialect.pattern)
    if "time" not in groups or len(groups) > limits.LOG_FIELDS:
        cause = f"must have a group called time, and at most {limits.LOG_FIELDS} groups"
        raise UnwarpError("--line", cause, _ADVICE)
    stamps = Spans(data, starts + groups["time"][0], groups["time"][1])
    return dialect if (are_dates(stamps) | ~Decimals(1).read(stamps).is_bad).any() else None


class Logs(Format):
    def claim(self, head: bytes) -> float:
        if not _is_text(head := narrow_head(head)):
            return 0
        if _own(head, formats.stated()):
            return _OWN
        return _JOURNAL if _ENTRY.search(head) else _LINES * bool(dialect_of(head))

    def check(self, options: Options) -> None:
        from unwarp.spelling.stated import stated_for

        stated_for(None, options)
        _own(b"", {"line": options["line"]} if "line" in options else {})

    def open(self, paths: Sequence[Path], options: Options) -> Iterator[Trace]:
        from unwarp.formats.bounds import saved_reading

        for path in paths:
            saved = saved_reading(path)[1]
            if not (found := self.search(path, options if saved is None else saved)):
                raise UnwarpError(path, "no line has a time that can be read")
            yield from found

    def search(self, path: Path, options: Options) -> Sequence[Trace]:
        head = narrow_head(head_of(path, 16 * HEAD_BYTES))
        if not _is_text(head[:HEAD_BYTES]):
            return ()
        dialect, is_json = _own(head, options), _ENTRY.search(head[:HEAD_BYTES])
        if not dialect and not is_json:
            dialect = dialect_of(head[:HEAD_BYTES]) or dialect_of(head, is_named=True)
        if not (dialect or is_json):
            if "line" in options:
                raise UnwarpError(path, "--line fits none of its first lines", _ADVICE)
            return ()
        from unwarp.formats.log.trace import open_json, open_text

        path = narrowed(path)
        return [open_text(path, dialect, head, options) if dialect else open_json(path, options)]

    def write(self, rewrite: Rewrite) -> None:
        from unwarp.formats.log.stream import LogStream
        from unwarp.formats.log.trace import Log
        from unwarp.formats.log.write import write_log

        trace = rewrite.trace
        assert isinstance(trace, Log)
        streams = [each for each in trace.streams if isinstance(each, LogStream)]
        write_log(trace.path, rewrite.target(trace.path), streams, trace.holes)


FORMAT = Logs()
