"""The entry points of Chrome's trace JSON."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from unwarp.formats import Options
from unwarp.formats.base import SURE, Format, Rewrite
from unwarp.model import Trace

_START = re.compile(rb"(?:\xef\xbb\xbf)?\s*([\[{])")
#: PyTorch's header may be longer than what `claim` sees.
_KEYS = re.compile(rb'(?<!\\)"(?:traceEvents|deviceProperties|distributedInfo)"\s*:\s*[\[{]')
_PHASE, _STAMP = re.compile(rb'"ph"\s*:\s*"[A-Za-z]"'), re.compile(rb'"(?:ts|pid)"\s*:')


class Chrome(Format):
    def claim(self, head: bytes) -> float:
        if head.startswith((b"\xff\xfe", b"\xfe\xff")):  # so that `open` can say what to do
            head = head.decode("utf-16", "ignore").encode()
        if (start := _START.match(head)) and start[1] == b"[":
            return SURE * bool(_PHASE.search(head) and _STAMP.search(head))
        return SURE * bool(start and _KEYS.search(head))

    def open(self, paths: Sequence[Path], options: Options) -> Iterable[Trace]:
        from unwarp.formats.chrome.stream import open_profiles

        self.relate(traces := list(open_profiles(paths)))
        return traces

    def relate(self, traces: Sequence[Trace]) -> None:
        from unwarp.formats.chrome.namesakes import tell_apart

        tell_apart(traces)

    def write(self, rewrite: Rewrite) -> None:
        from unwarp.formats.chrome.write import write_profile

        write_profile(rewrite.trace, rewrite.target(rewrite.trace.path))


FORMAT = Chrome()
