"""Commands as a page shows them. Their paths are absolute, so that they work from any folder."""

import os
import shlex
from collections.abc import Callable, Iterable, Sequence
from dataclasses import field
from pathlib import Path

from unwarp import formats
from unwarp.clock.limits import Limits, stated_words
from unwarp.finding import Finding
from unwarp.model import Trace
from unwarp.output import AnyPath
from unwarp.values import frozen

Word = str | Path
_STANDARD_INPUT = "-"


def as_typed(path: AnyPath) -> str:
    """Return a path that no command takes for a flag."""
    text = os.fspath(path)
    return f"./{text}" if text.startswith("-") and text != _STANDARD_INPUT else text


def _absolute(path: AnyPath) -> str:
    if os.fspath(path) == _STANDARD_INPUT:
        return _STANDARD_INPUT
    plain = Path(os.path.normpath(whole := Path(path).absolute()))
    return str(plain if plain.resolve() == whole.resolve() else whole)  # `..` may follow a link


def flagged(flag: str, values: Iterable[object]) -> list[Word]:
    """Return the flag with each value that is not None."""
    given = (each if isinstance(each, Path) else str(each) for each in values if each is not None)
    return [word for value in given for word in (flag, value)]


def flagged_paths(flag: str, paths: Iterable[AnyPath | None]) -> list[Word]:
    return flagged(flag, (Path(path) for path in paths if path is not None))


def command(
    verb: str, paths: Iterable[AnyPath], *words: Word, spell: Callable[[AnyPath], str] = _absolute
) -> str:
    stated = formats.stated()
    taken = (*formats.TIME_OPTIONS, *formats.DATE_OPTIONS) if verb == "sync" else formats.OPTIONS
    options = [word for o in taken for word in flagged(o.flag, [stated.get(o.name)])]
    rest = (spell(word) if isinstance(word, Path) else word for word in (*options, *words))
    return shlex.join(["unwarp", verb, *map(spell, paths), *rest])


def unused(paths: Sequence[AnyPath], ending: str) -> Path:
    """Name a new output that lies in no input: in the current folder, if that is outside them."""
    roots = [formats.root_of(Path(path)).resolve() for path in paths]
    around = [root for root in roots if Path.cwd().is_relative_to(root)]
    folder = min(around).parent if around else Path.cwd()
    target = folder / f"{roots[0].name}-{ending}"
    while target.exists() or Path(f"{target}.html").exists():
        target = target.with_name(f"{target.name}-2")
    return target


@frozen
class Invocation:
    """What was asked for."""

    verb: str
    paths: Sequence[AnyPath]
    words: Sequence[Word] | None  # its other flags; None if no command line can state the job
    limits: Limits = field(default_factory=Limits)
    rules: Sequence[str] = ()  # that were only checked
    counter: str | None = None
    traces: Sequence[Trace] = ()  # the inputs
    output: AnyPath | None = None
    html: AnyPath | None = None
    #: Whether `fix`, with the same rules as --match, would remove a finding.
    fix_mends: Callable[[Finding], bool] = lambda _: True

    def typed(self, *more: Word, spell: Callable[[AnyPath], str] = as_typed) -> str | None:
        """Return the command with some more words."""
        if self.words is None:
            return None
        stated = [*flagged("--rule", self.rules), *flagged("--counter", [self.counter])]
        outputs = [*flagged_paths("-o", [self.output]), *flagged_paths("--html", [self.html])]
        words = [*self.words, *stated, *stated_words(self.limits), *outputs, *more]
        return command(self.verb, self.paths, *words, spell=spell)

    def again(self, *more: Word) -> str | None:
        """Return the same for a page: it replaces the outputs."""
        has_outputs = self.output or self.html or "--pairs" in (self.words or ())
        return self.typed(*more, *["--force"] * bool(has_outputs), spell=_absolute)

    def for_stretch(self, rules: Iterable[str]) -> str | None:
        """Return the command for a page of another stretch, but for its --begin and --end."""
        if self.verb == "sync":
            return None
        paths = [self.output] if self.output else self.paths
        words = [*flagged("--rule", rules), *flagged("--counter", [self.counter])]
        page = f"{unused(paths, 'stretch')}.html"
        return command("check", paths, *words, "--html", page, "--force")
