"""State what files leave open about themselves, as the flags of every command do."""

from collections.abc import Sequence
from contextlib import AbstractContextManager

from unwarp.errors import UnwarpError
from unwarp.formats import OPTIONS, stating


def reading(**options: str | int | Sequence[str]) -> AbstractContextManager[None]:
    """State how every file that is opened in this block is read. The keywords are the flags:

    with unwarp.reading(time_column="hi:lo", time_unit="8ns", signal=["sync", "irq"]):
        unwarp.check("capture.csv")
    """
    known = [each.name for each in OPTIONS]
    for name in options.keys() - set(known):
        raise UnwarpError(None, f'there is no option "{name}"', f"They are: {', '.join(known)}.")
    lists = {k: [v] if isinstance(v, str | int) else v for k, v in options.items()}
    return stating(**{name: ",".join(map(str, values)) for name, values in lists.items()})


def ktrace_layout(words: str) -> AbstractContextManager[None]:
    """Narrow the detection of every ktrace file that is opened in this block.

    `words` are those of `--ktrace-layout`, such as `"netbsd,32,big,v1"`.
    """
    return stating(ktrace_layout=words)
