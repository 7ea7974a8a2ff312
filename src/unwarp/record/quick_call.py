"""Make the function that emits one event, with its fields as real parameters.

Gathering keywords into a dictionary and spreading them again costs more than all the rest of a
call. So each event gets its own function, much as a dataclass gets its `__init__`. The source
holds only numbered names; the fields' names replace them afterwards, so any name is safe.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from unwarp.native.recorder import emitter
from unwarp.record.encoding import MISFITS

_ABSENT = object()  # it fits no field, so a call without a value takes the careful path
_SOURCE = """
def emit({parameters} **others):
    try:
        if not (others or send(pack({time}, {values}))):
            return
    except MISFITS:
        pass
    refused({time}, [{values}], others)
"""


def keyword_function(
    name: str,
    fields: Sequence[str],
    timed: bool,
    pack: Callable[..., bytes],
    careful: Callable[[Any, Mapping[str, Any]], None],
) -> Any:
    """Return `emit([time], /, **fields)`. Whatever is not plainly sent goes to `careful`."""

    def refused(time: Any, values: Sequence[Any], others: Mapping[str, Any]) -> None:
        pairs = zip(fields, values, strict=True)
        careful(
            time, {**{field: value for field, value in pairs if value is not _ABSENT}, **others}
        )

    values = "".join(f"value_{number}, " for number in range(len(fields)))
    parameters = "time, /, " * timed + (f"*, {values}" if fields else "")
    scope: dict[str, Any] = {
        "send": emitter(),
        "pack": pack,
        "refused": refused,
        "MISFITS": MISFITS,
    }
    exec(_SOURCE.format(parameters=parameters, time="time" if timed else 0, values=values), scope)
    emit = scope.pop("emit")
    names = ("<time>",) * timed + (*fields, "<others>")
    emit.__code__ = emit.__code__.replace(co_varnames=names)
    emit.__kwdefaults__ = dict.fromkeys(fields, _ABSENT)
    emit.__name__ = emit.__qualname__ = f"{name}.at" if timed else name
    return emit
