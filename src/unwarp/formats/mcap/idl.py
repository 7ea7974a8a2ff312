"""Restate ROS 2's subset of OMG IDL in the `.msg` language, so that one reader serves both."""

import re

_NOISE = re.compile(
    r'"(?:[^"\\\n]|\\.)*"?|//.*|/\*(?s:.*?)(?:\*/|\Z)|^(?:#|={3}|IDL:).*', re.MULTILINE
)
_ANNOTATION = re.compile(r"@\w+\s*(?:\([^()]*\))?")
_STATEMENT = re.compile(r"([^{};]*)([{};])")
_DECLARATION = re.compile(r"(.*[\s>])(\w+) ?(\[\d+\])?")
_NAMES = {
    "boolean": "bool",
    "octet": "uint8",
    "float": "float32",
    "double": "float64",
    "short": "int16",
    "long": "int32",
    "long long": "int64",
    "unsigned short": "uint16",
    "unsigned long": "uint32",
    "unsigned long long": "uint64",
}


def as_msg(text: str) -> str:
    """Raise ValueError for what ROS 2 never writes, such as a union."""
    lines, scopes, aliases = list[str](), list[list[str]](), dict[str, str]()

    def declared(statement: str) -> tuple[str, str]:
        if len(statement) > 1000 or not (found := _DECLARATION.fullmatch(statement)):
            raise ValueError(f"its schema has the statement {statement[:60]!r}")
        kind, count = re.sub(r"(?<=string) ?<[^<>]*>", "", found[1]).strip(), found[3] or ""
        if sequence := re.fullmatch(r"sequence ?<([^,]*)(?:,.*)?>", kind):
            kind, count = sequence[1].strip(), "[]"
        return (aliases.get(kind) or _NAMES.get(kind) or kind.replace("::", "/")) + count, found[2]

    for statement, mark in _STATEMENT.findall(_ANNOTATION.sub("", _NOISE.sub(" ", text)) + ";"):
        words = statement.split()
        if mark == "{":
            if len(words) != 2 or words[0] not in ("module", "struct"):
                raise ValueError(f"its schema has the block {' '.join(words)[:60]!r}")
            scopes.append(words)
            if words[0] == "struct":
                lines += ["===", "MSG: " + "/".join(name for _, name in scopes[-3:])]
        elif mark == "}":
            del scopes[-1:]
        elif words[:1] == ["typedef"]:
            kind, name = declared(" ".join(words[1:]))
            aliases[name] = kind
        elif words and scopes and scopes[-1][0] == "struct":
            lines.append(" ".join(declared(" ".join(words))))
    return "\n".join(lines)
