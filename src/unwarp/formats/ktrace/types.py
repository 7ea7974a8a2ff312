"""Each system's record types: their names, kdump's labels, and how their payloads are laid out."""

from collections.abc import Mapping
from enum import IntEnum
from functools import cache
from typing import NamedTuple

TYPES = 32  # a kernel selects types by the bits of a 32-bit mask
START = 0  # stands for OpenBSD's type "KTR\0"


class System(IntEnum):
    """Mirrors `enum system`."""

    NETBSD = 0
    FREEBSD = 1
    OPENBSD = 2
    EARLY_OPENBSD = 3  # before it had START records and a header of its own
    DRAGONFLY = 4
    DARWIN = 5

    @property
    def word(self) -> str:
        """What users call it."""
        return self.name.removeprefix("EARLY_").lower()


class Kind(IntEnum):
    """Mirrors `enum kind`."""

    UNKNOWN, BYTES, EMPTY, CALL, RETURN, PATH, IO, SIGNAL, SWITCH, ABI_NAME, ABI_FLAGS = range(11)
    TEXT, TEXTS, USER, STRUCT, STRUCT_ARRAY, MIB, DESCRIPTOR, FAULT, FAULT_END = range(11, 20)
    PLEDGE, PIN = range(20, 22)


class RecordType(NamedTuple):
    name: str  # the kernel's, without KTR_
    label: str  # kdump's
    kind: Kind
    letter: str = ""  # that selects it in `kdump -t`


_EVERYWHERE = {
    1: RecordType("SYSCALL", "CALL", Kind.CALL, "c"),
    2: RecordType("SYSRET", "RET", Kind.RETURN, "c"),
    3: RecordType("NAMEI", "NAMI", Kind.PATH, "n"),
    4: RecordType("GENIO", "GIO", Kind.IO, "i"),
    5: RecordType("PSIG", "PSIG", Kind.SIGNAL, "s"),
    6: RecordType("CSW", "CSW", Kind.SWITCH, "w"),
}
_EMUL = RecordType("EMUL", "EMUL", Kind.ABI_NAME, "e")
_NAMED_USER = RecordType("USER", "USER", Kind.USER, "u")
_PLAIN_USER = RecordType("USER", "USER", Kind.BYTES, "u")
_STRUCT = RecordType("STRUCT", "STRU", Kind.STRUCT, "t")
_SYSCTL = RecordType("SYSCTL", "SCTL", Kind.TEXT, "y")

_OWN = {
    System.NETBSD: {
        7: _EMUL,
        8: _NAMED_USER,
        9: RecordType("MMSG", "MMSG", Kind.BYTES, "m"),
        10: RecordType("EXEC_ARG", "ARG", Kind.TEXT, "a"),
        11: RecordType("EXEC_ENV", "ENV", Kind.TEXT, "v"),
        12: RecordType("MOOL", "MOOL", Kind.BYTES, "l"),
        13: RecordType("SAUPCALL", "SAU", Kind.BYTES, "U"),
        14: RecordType("MIB", "MIB", Kind.MIB, "S"),
        15: RecordType("EXEC_FD", "FD", Kind.DESCRIPTOR, "f"),
    },
    System.FREEBSD: {
        7: _PLAIN_USER,
        8: _STRUCT,
        9: _SYSCTL,
        10: RecordType("PROCCTOR", "CTOR", Kind.ABI_FLAGS),
        11: RecordType("PROCDTOR", "DTOR", Kind.EMPTY),
        12: RecordType("CAPFAIL", "CAP", Kind.BYTES, "p"),
        13: RecordType("FAULT", "PFLT", Kind.FAULT, "f"),
        14: RecordType("FAULTEND", "PRET", Kind.FAULT_END, "f"),
        15: RecordType("STRUCT_ARRAY", "STRU", Kind.STRUCT_ARRAY, "t"),
        16: RecordType("ARGS", "ARGS", Kind.TEXTS, "a"),
        17: RecordType("ENVS", "ENVS", Kind.TEXTS, "e"),
        18: RecordType("EXTERR", "EERR", Kind.BYTES, "x"),
    },
    System.OPENBSD: {
        START: RecordType("START", "STRT", Kind.EMPTY),
        7: _EMUL,
        8: _STRUCT,
        9: _NAMED_USER,
        10: RecordType("EXECARGS", "ARGS", Kind.TEXTS, "x"),
        11: RecordType("EXECENV", "ENV", Kind.TEXTS, "X"),
        12: RecordType("PLEDGE", "PLDG", Kind.PLEDGE, "p"),
        13: RecordType("PINSYSCALL", "PINS", Kind.PIN, "S"),
    },
    System.EARLY_OPENBSD: {7: _EMUL, 8: _STRUCT},
    System.DRAGONFLY: {7: _PLAIN_USER, 9: _SYSCTL},
    System.DARWIN: {7: _PLAIN_USER},
}


@cache
def types_of(system: System) -> Mapping[int, RecordType]:
    """Return a system's record types by number."""
    return _EVERYWHERE | _OWN[system]
