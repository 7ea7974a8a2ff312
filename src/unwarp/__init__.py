"""Check, repair and align the timestamps of traces.

The names in `__all__` are the public interface; the submodules are not. Names are resolved
on first use, so that importing the package does not import NumPy.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from unwarp.api.check import check as check
    from unwarp.api.clocks import clocks as clocks
    from unwarp.api.demo import demo as demo
    from unwarp.api.export import export as export
    from unwarp.api.fix import Repair as Repair
    from unwarp.api.fix import fix as fix
    from unwarp.api.follow import follow as follow
    from unwarp.api.layout import ktrace_layout as ktrace_layout
    from unwarp.api.layout import reading as reading
    from unwarp.api.merge import merge as merge
    from unwarp.api.open import Timeline as Timeline
    from unwarp.api.open import open as open
    from unwarp.api.order import order as order
    from unwarp.api.sources import sources as sources
    from unwarp.api.sync import sync as sync
    from unwarp.checks.diagnose import Report as Report
    from unwarp.checks.lessons import explain as explain
    from unwarp.clock.evidence import Evidence as Evidence
    from unwarp.clock.limits import Limits as Limits
    from unwarp.clock.map import ClockMap as ClockMap
    from unwarp.errors import TraceWarning as TraceWarning
    from unwarp.errors import UnwarpError as UnwarpError
    from unwarp.finding import Finding as Finding
    from unwarp.finding import Place as Place
    from unwarp.finding import Verdict as Verdict
    from unwarp.live.clock import LiveClock as LiveClock
    from unwarp.merging.job import Device as Device
    from unwarp.merging.job import Host as Host
    from unwarp.record.recorder import Recorder as Recorder
    from unwarp.timeline.events import Event as Event

#: The module that defines each public name. The imports above repeat it for type checkers.
_HOMES = {
    "check": "api.check",
    "clocks": "api.clocks",
    "demo": "api.demo",
    "explain": "checks.lessons",
    "export": "api.export",
    "fix": "api.fix",
    "follow": "api.follow",
    "ktrace_layout": "api.layout",
    "merge": "api.merge",
    "open": "api.open",
    "order": "api.order",
    "reading": "api.layout",
    "sources": "api.sources",
    "sync": "api.sync",
    "ClockMap": "clock.map",
    "Device": "merging.job",
    "Event": "timeline.events",
    "Evidence": "clock.evidence",
    "Finding": "finding",
    "Host": "merging.job",
    "Limits": "clock.limits",
    "LiveClock": "live.clock",
    "Place": "finding",
    "Recorder": "record.recorder",
    "Repair": "api.fix",
    "Report": "checks.diagnose",
    "Timeline": "api.open",
    "TraceWarning": "errors",
    "UnwarpError": "errors",
    "Verdict": "finding",
}

__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'unwarp' has no attribute {name!r}")
    return getattr(import_module(f"unwarp.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
