"""Find values in JSON files of any size, with the bytes that each one occupies.

Writing a file back with only its times changed needs byte offsets, and a cut file needs salvage.
No library gives either.
"""

from unwarp.jsonscan.patterns import Pattern, Patterns
from unwarp.jsonscan.scanning import scan, scan_bytes
from unwarp.jsonscan.values import Chunk, Hole, Kind, Position, Values

__all__ = [
    "Chunk",
    "Hole",
    "Kind",
    "Pattern",
    "Patterns",
    "Position",
    "Values",
    "scan",
    "scan_bytes",
]
