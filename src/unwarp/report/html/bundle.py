"""Join the modules in `script/` into one script, since a page in one file can import none."""

import re
from graphlib import TopologicalSorter
from pathlib import Path

_IMPORT = re.compile(r'^import \{[^}]*\} from "\./(\w+\.js)";\n', re.MULTILINE)
_EXPORT = re.compile(r"^export ", re.MULTILINE)


def bundled() -> str:
    """Each follows those that it imports. They share one scope, so no two may declare one name."""
    files = sorted(Path(__file__).with_name("script").glob("*.js"))
    texts = {file.name: file.read_text("utf-8") for file in files}
    order = TopologicalSorter({name: _IMPORT.findall(text) for name, text in texts.items()})
    return "\n".join(_EXPORT.sub("", _IMPORT.sub("", texts[name])) for name in order.static_order())
