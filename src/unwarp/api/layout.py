"""`unwarp.ktrace_layout`: the one option of a format that has a name of its own in Python."""

from contextlib import AbstractContextManager

from unwarp.formats import stating


def ktrace_layout(words: str) -> AbstractContextManager[None]:
    """Narrow the detection of every ktrace file that is opened in this block.

    `words` are those of `--ktrace-layout`, such as `"netbsd,32,big,v1"`.
    """
    return stating(ktrace_layout=words)
