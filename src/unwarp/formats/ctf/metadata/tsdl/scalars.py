"""TSDL's integers, floating-point numbers and strings, from their attributes."""

from collections.abc import Mapping

from unwarp.formats.ctf.metadata.draft import (
    Draft,
    MetadataError,
    checked_alignment,
    checked_length,
)
from unwarp.formats.ctf.metadata.tsdl.values import BOOLEANS, Block, Notes
from unwarp.schema import Blob, ByteOrder, Float, Integer, String

BYTE_ORDERS: Mapping[int | str, ByteOrder] = {"le": "little", "be": "big", "network": "big"}
#: The digits of the exponent and of the mantissa, for each size.
FLOAT_DIGITS = {16: (5, 11), 32: (8, 24), 64: (11, 53)}

_BASE_NAMES = {
    2: ("binary", "bin", "b"),
    8: ("octal", "oct", "o"),
    10: ("decimal", "dec", "d", "i", "u"),
    16: ("hexadecimal", "hex", "x", "p"),
}
_BASES: Mapping[int | str, int] = {
    **{name: base for base, names in _BASE_NAMES.items() for name in names},
    **{base: base for base in _BASE_NAMES},
}
_IS_TEXT: Mapping[int | str, bool] = {"none": False, "utf8": True, "utf-8": True, "ascii": True}


def scalar_of(block: Block, native: ByteOrder, notes: Notes) -> Draft:
    """Return the type that an `integer`, `floating_point` or `string` block declares."""
    if block.kind == "string":
        block.choice("encoding", _IS_TEXT, "utf8")
        draft = Draft(String())
    else:
        byte_order = block.choice("byte_order", {**BYTE_ORDERS, "native": native}, "native")
        draft = (_integer if block.kind == "integer" else _float)(block, byte_order, notes)
    block.finish(notes)
    return draft


def _alignment(block: Block, size: int) -> int:
    return checked_alignment(block.place("align"), block.number("align", 1 if size % 8 else 8))


def _integer(block: Block, byte_order: ByteOrder, notes: Notes) -> Draft:
    size = block.number("size", least=1)
    alignment = _alignment(block, size)
    signed = block.choice("signed", BOOLEANS, "false")
    base = block.choice("base", _BASES, 10)
    is_text = block.choice("encoding", _IS_TEXT, "none")
    clock = None
    if "map" in block.values:
        target = block.text("map")
        if target.startswith("clock.") and target.endswith(".value"):
            clock = target[len("clock.") : -len(".value")]
        else:
            notes.warn(block.place("map"), f'"map = {target}" names no clock, and is ignored')
    if size > 64:
        return _opaque(block, size, alignment, notes)
    integer = Integer(size, signed, alignment, byte_order, base)
    return Draft(integer, clock=clock, character=is_text and size == 8 and alignment == 8)


def _float(block: Block, byte_order: ByteOrder, notes: Notes) -> Draft:
    digits = block.number("exp_dig", least=1), block.number("mant_dig", least=1)
    size = sum(digits)
    alignment = _alignment(block, size)
    if FLOAT_DIGITS.get(size) != digits:
        return _opaque(block, size, alignment, notes)
    if size == 16:
        notes.refused_elsewhere("babeltrace2 refuses 16-bit floating-point numbers")
    return Draft(Float(size, alignment, byte_order))


def _opaque(block: Block, size: int, alignment: int, notes: Notes) -> Draft:
    """Keep the bytes of a number that no machine type holds, so that the rest can be read."""
    what = f"this {size}-bit {block.kind}"
    if size % 8 or alignment % 8:
        raise MetadataError(block.at, f"{what} is neither a supported number nor whole bytes")
    notes.refused_elsewhere(f"babeltrace2 refuses {what}, which unwarp shows as bytes")
    return Draft(Blob(checked_length(block.at, size // 8), alignment))
