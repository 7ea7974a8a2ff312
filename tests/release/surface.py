"""The names, parameters, flags, finding codes and C declarations that are public."""

import dataclasses
import inspect
import re
from functools import cache, partial
from unittest import mock

import click

import unwarp
from release.running import run
from support.needs import FPGA_JOB, ROOT

OVERLAP = ROOT / "examples/faults/packet-overlap"
_PROTOCOLS = {"__call__", "__enter__", "__exit__", "__getitem__", "__iter__", "__len__"}


def _parameter(parameter):
    """Return the name by which a caller knows a parameter, and its kind and default."""
    name = {parameter.VAR_POSITIONAL: "*", parameter.VAR_KEYWORD: "**"}.get(parameter.kind)
    facts = {"kind": parameter.kind.name.lower()}
    if isinstance(parameter.default, int | float | str | tuple | None):
        facts["default"] = repr(parameter.default)
    return name or parameter.name, facts


def _signature(function):
    given = inspect.signature(function).parameters.values()
    parameters = {p.name: p for p in given if p.name != "self"}.values()
    named = [p for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
    return {
        "in_order": [_parameter(p)[0] for p in parameters if p.kind <= p.VAR_POSITIONAL],
        "required": [p.name for p in named if p.default is p.empty],
        "parameters": dict(map(_parameter, parameters)),
    }


def _members(value):
    """Describe a class or an instance, without what Python's own types give it."""
    kind = value if inspect.isclass(value) else type(value)
    builtin = [base for base in kind.__mro__ if base.__module__ in ("builtins", "enum")]
    fields = positional = list(getattr(kind, "_fields", ()))
    if dataclasses.is_dataclass(kind):
        fields = [field.name for field in dataclasses.fields(kind) if field.name[0] != "_"]
        positional = [name for name in kind.__match_args__ if name in fields]
    names = {name for name in dir(value) if name[0] != "_" or name in _PROTOCOLS}
    names = sorted(names.difference(*map(dir, builtin)).union(fields))
    methods = [name for name in names if inspect.isroutine(getattr(kind, name, None))]
    return {
        "in_order": positional,
        "offers": names,
        "methods": {n: _signature(getattr(kind, n)) for n in methods if n[0] != "_"},
    }


def _name(name, _):
    value = getattr(unwarp, name)
    if not inspect.isclass(value):
        return _signature(value)
    bases = [base.__name__ for base in value.__mro__ if base.__module__ == "builtins"]
    facts = _members(value) | {"bases": {"offers": bases}}
    if name == "Verdict":
        return facts | {"values": {verdict.name: verdict.value for verdict in value}}
    return facts if name == "TraceWarning" else facts | {"constructor": _signature(value)}


def _each(**values):
    return {name: _members(value) for name, value in values.items()}


def _from_open(_):
    timeline = unwarp.open(OVERLAP)
    return _each(result=timeline, event=next(iter(timeline)))


def _from_merge(folder):
    samples = "app:clock_sample(ticks,before_ns,after_ns)"
    device = unwarp.Device(FPGA_JOB / "fpga.csv", hz=125e6, samples=samples)
    result = unwarp.merge(FPGA_JOB / "trace", devices=device, output=folder / "out")
    return _each(result=result, clock=result.clocks[1])


def _from_order(_):
    result = unwarp.order(FPGA_JOB / "trace", rule="app:submit < app:complete by id")
    return _each(result=result, link=result.links[0])


def _from_sync(_):
    ticks = [1000, 2000, 3000, 10, 1010, 2010]
    seconds = [second * 10**9 for second in range(len(ticks))]
    evidence = unwarp.Evidence.samples(ticks, seconds, [ns + 1000 for ns in seconds])
    result = unwarp.sync(evidence, hz=1000)
    return _each(
        result=result,
        cut=result.cuts[0],
        placed=result.apply(ticks),
        placer=result.placer([ticks]),
        stretch=result.overview()[0],
    )


def _from_clocks(_):
    result = unwarp.clocks()
    return _each(result=result, clock=result.clocks[0], skew=result.skew)


def _from_recorder(folder):
    with unwarp.Recorder(folder / "out") as recorder:
        return _each(event=recorder.event("a", id="u32"), device=recorder.device("b", hz=1e6))


_RESULTS = {
    "check": lambda _: _each(result=unwarp.check(OVERLAP)),
    "clocks": _from_clocks,
    "demo": lambda folder: _each(result=unwarp.demo(folder)),
    "export": lambda folder: _each(result=unwarp.export(OVERLAP, output=folder / "out", to="ctf")),
    "fix": lambda folder: _each(result=unwarp.fix(OVERLAP, output=folder / "out")),
    "merge": _from_merge,
    "open": _from_open,
    "order": _from_order,
    "sources": lambda _: _each(result=unwarp.sources()),
    "sync": _from_sync,
    "Recorder": _from_recorder,
    "UnwarpError": lambda _: _each(result=unwarp.UnwarpError("place", "cause")),
}


@cache
def _commands():
    """Return click's account of each command, wherever the program keeps them."""
    with mock.patch.object(click.Command, "main", autospec=True, return_value=0) as main:
        run()
    group = main.call_args.args[0]
    whole = group.to_info_dict(click.Context(group, **group.context_settings))
    return {"unwarp": whole, **whole["commands"]}


def _flag(option):
    choices = option["type"].get("choices")
    facts = {
        "default": option["default"],
        "repeats": option["multiple"],
        "choices": choices and {"offers": list(choices)},
    }
    return {"takes_value": not option["is_flag"]} | {key: v for key, v in facts.items() if v}


def _command(name, _):
    parameters = _commands()[name]["params"]
    options = [p for p in parameters if p["param_type_name"] == "option"]
    arguments = [p for p in parameters if p["param_type_name"] == "argument"]
    return {
        "in_order": ["many" if argument["nargs"] < 0 else "one" for argument in arguments],
        "required": [place for place, argument in enumerate(arguments) if argument["required"]]
        + [option["opts"][0] for option in options if option["required"]],
        "flags": {
            flag: _flag(option)
            for option in options
            for flag in option["opts"] + option["secondary_opts"]
        },
    }


def _codes(_):
    listed = re.findall(r"^\s*([a-z][a-z0-9-]+) ", run("explain")[1].decode(), re.MULTILINE)
    return {"offers": sorted(listed)}


@cache
def _header():
    """Return what the C header declares, by name."""
    text = (unwarp.sources().include / "unwarp_record.h").read_text()
    text = re.sub(r"/\*.*?\*/", "", text, flags=re.DOTALL)
    found = {"macros": {"offers": re.findall(r"#define (UNWARP_\w+)\(", text)}}
    for result, name, parameters in re.findall(r"^(\w[\w *]*?)(unwarp_\w+)(\([^;]*);", text, re.M):
        types = re.sub(r"(?<=[\w*]) ?(?<=[ *])\w+(?=[,)])", "", " ".join(parameters.split()))
        found[name] = result + types
    for kind, name, body in re.findall(r"^(enum|struct) (\w+) \{(.*?)\}", text, re.M | re.S):
        if kind == "enum" or name.endswith("options"):
            members = (" ".join(part.split()) for part in body.split(",;"[kind == "struct"]))
            found[name] = {"in_order": list(filter(None, members))}
    return found


def entries():
    """Return, by name, the functions that describe today's surface, given an empty folder."""
    return {
        **{f"name {name}": partial(_name, name) for name in unwarp.__all__},
        **{f"result {name}": describe for name, describe in _RESULTS.items()},
        **{f"command {name}": partial(_command, name) for name in _commands()},
        "codes explain": _codes,
        **{f"header {name}": lambda _, name=name: _header()[name] for name in _header()},
    }
