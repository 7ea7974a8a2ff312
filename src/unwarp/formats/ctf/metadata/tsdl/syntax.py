"""Parse TSDL into blocks whose types are drafts.

This is the grammar of CTF 1.8, appendix C, by recursive descent. Type names are scoped as in
C. What the blocks mean is left to `tsdl.read`.
"""

from dataclasses import replace

from unwarp.formats.ctf.metadata.draft import (
    UNRESOLVED,
    Draft,
    MetadataError,
    Reference,
    check_depth,
    checked_alignment,
    checked_length,
    compose,
)
from unwarp.formats.ctf.metadata.tsdl.names import display_names, reference_to
from unwarp.formats.ctf.metadata.tsdl.scalars import scalar_of
from unwarp.formats.ctf.metadata.tsdl.spelling import KEYWORDS
from unwarp.formats.ctf.metadata.tsdl.tokens import END, EndedEarly, Tokens
from unwarp.formats.ctf.metadata.tsdl.values import Block, Notes
from unwarp.schema import Array, ByteOrder, Integer, Option, String, Struct, Variant

_BLOCKS = frozenset(("trace", "stream", "event", "env", "clock", "callsite"))
_DECLARATIONS = frozenset(("typedef", "typealias", "struct", "variant", "enum"))
_C_WORDS = frozenset(
    ("const", "char", "double", "float", "int", "long", "short", "signed", "unsigned", "void")
) | {"_Bool", "_Complex", "_Imaginary"}
_REPEATED_TOKENS = 32  # a longer structure is not looked for again

#: A declared name: its spelling, its true name if a comment gave one, and its type.
Declared = tuple[str, str | None, Draft]


class Parser:
    """Reads one text. `native` is the trace's byte order."""

    def __init__(self, tokens: Tokens, native: ByteOrder, notes: Notes) -> None:
        self._tokens, self._native, self._notes = tokens, native, notes
        self._scopes: list[dict[str, Draft]] = [{}]
        self._integers: dict[str, Draft] = {}
        self._structs: dict[tuple[object, ...], Draft] = {}
        self._environment: dict[str, int | str] = {}

    def blocks(self) -> list[Block]:
        tokens, blocks = self._tokens, []
        while (kind := tokens.peek()) != END:
            try:
                if kind in _BLOCKS:
                    tokens.position += 1
                    block = self._block(kind, tokens)
                    tokens.expect(";")
                    blocks.append(block)
                    if kind == "env":
                        self._environment |= block.values
                elif tokens.accept(";"):
                    self._notes.refused_elsewhere("a semicolon stands alone")
                else:
                    self._declaration()
            except EndedEarly:
                # A tracer appends event classes as it runs, so a crash cuts only the last.
                if not "event".startswith(kind) or not any(
                    block.kind == "event" for block in blocks
                ):
                    raise
                self._notes.refused_elsewhere(
                    "the metadata is cut short inside its last event class, which is left out"
                )
                break
        return blocks

    def _enter_scope(self) -> None:
        check_depth(self._tokens.position, len(self._scopes) - 1)
        self._scopes.append({})

    def _block(self, kind: str, tokens: Tokens) -> Block:
        block, items, has_types = Block(kind, tokens.position), tokens.items, kind in _BLOCKS
        tokens.expect("{")
        self._enter_scope()
        while (token := items[at := tokens.position]) != "}":
            if token in _DECLARATIONS and has_types and kind != "env":
                self._declaration()
                continue
            name = tokens.path()
            if items[tokens.position] != "=" and (true_name := tokens.true_name()) is not None:
                name = true_name
            if name in block.places and kind != "env":
                raise MetadataError(at, f'this {kind} sets "{name}" twice')
            block.places[name] = at
            if has_types and items[tokens.position] == ":=":
                tokens.position += 1
                block.types[name] = self._specified(self._specifier(declares=False))
            else:
                tokens.expect("=")
                block.values[name] = tokens.value()
            tokens.expect(";")
        tokens.position += 1
        self._scopes.pop()
        return block

    def _declaration(self) -> None:
        """Read a statement that only names types."""
        tokens = self._tokens
        if tokens.accept("typedef"):
            for name, _, draft in self._declarators(self._specifier(declares=True)):
                self._define(name, draft)
        elif tokens.accept("typealias"):
            target = self._dimensions(self._specified(self._specifier(declares=False)))
            tokens.expect(":=")
            while True:
                words = [tokens.word("the name of the alias")]
                while tokens.peek().isidentifier() or tokens.peek() == "*":
                    words.append(tokens.peek())
                    tokens.position += 1
                self._define(" ".join(words), target)
                if not tokens.accept(","):
                    break
        elif tokens.peek() in _DECLARATIONS:
            while tokens.peek() in ("struct", "variant", "enum"):
                self._specifier(declares=False)
        else:
            raise tokens.unexpected("a trace, stream, event, env or clock block, or a type")
        tokens.expect(";")

    def _define(self, name: str, draft: Draft) -> None:
        if name in self._scopes[-1]:
            raise MetadataError(self._tokens.position, f'the type "{name}" is declared twice')
        self._scopes[-1][name] = draft

    def _find(self, name: str) -> Draft | None:
        for scope in reversed(self._scopes):
            if name in scope:
                return scope[name]
        return None

    def _named(self, name: str) -> Draft:
        draft = self._find(name)
        if draft is None and (
            draft := self._find(name.replace("const ", "").replace(" const", ""))
        ):
            self._notes.refused_elsewhere('a type has a "const" that its declaration lacks')
        if draft is None:
            kind = EndedEarly if self._tokens.peek() == END else MetadataError
            raise kind(self._tokens.position - 1, f'the type "{name[:80]}" is not declared')
        return draft

    def _specifier(self, declares: bool) -> Draft | str:
        """Read a type. A name is not looked up yet, because the stars after it are part of it."""
        tokens = self._tokens
        at, token = tokens.position, tokens.peek()
        if token in self._integers:
            tokens.position += 1
            return self._integers[token]
        if token.startswith("integer") and token.endswith("}"):
            tokens.position += 1
            self._integers[token] = self._whole_integer(at, token)
            return self._integers[token]
        words = [tokens.word("a type")]
        if token == "const" and tokens.peek() in _DECLARATIONS | {"string"}:
            token = tokens.word()
        if token in ("integer", "floating_point", "string"):
            bare = token == "string" and tokens.peek() != "{"
            block = Block(token, at) if bare else self._block(token, tokens)
            return scalar_of(block, self._native, self._notes)
        if token in ("struct", "variant", "enum"):
            return self._tagged(token)
        while tokens.peek().isidentifier():
            following = tokens.items[tokens.position + 1]
            is_last = not (following.isidentifier() or following in ("*", "("))
            if declares and is_last and tokens.peek() not in _C_WORDS:
                break
            words.append(tokens.word())
        return " ".join(words)

    def _whole_integer(self, at: int, token: str) -> Draft:
        try:
            block = self._block("integer", Tokens(token.removeprefix("integer")))
        except MetadataError as error:
            raise MetadataError(at, f"in this integer type: {error.cause}") from None
        block.at, block.places = at, {}
        return scalar_of(block, self._native, self._notes)

    def _specified(self, specifier: Draft | str) -> Draft:
        """Read any stars, and return the type. A pointer is whatever its alias says."""
        if not isinstance(specifier, str):
            return specifier
        words = [specifier]
        while self._tokens.peek() in ("*", "const"):
            words.append(self._tokens.peek())
            self._tokens.position += 1
        return self._named(" ".join(words))

    def _declarators(self, specifier: Draft | str) -> list[Declared]:
        tokens, declared = self._tokens, []
        if not isinstance(specifier, str) and tokens.items[tokens.position + 1] == ";":
            return [(tokens.word("a field name"), None, specifier)]  # by far the usual case
        while True:
            draft = self._specified(specifier)
            parenthesised = tokens.accept("(")
            name, true_name = tokens.word("a field name"), tokens.true_name()
            if parenthesised:
                tokens.expect(")")
                self._notes.refused_elsewhere("a field's name is in parentheses")
            if tokens.accept(":"):
                draft = self._bit_field(draft)
            declared.append((name, true_name, self._dimensions(draft)))
            if not tokens.accept(","):
                return declared

    def _bit_field(self, draft: Draft) -> Draft:
        at, size = self._tokens.position, self._tokens.integer()
        if not isinstance(draft.type, Integer) or not 0 < size <= draft.type.size:
            raise MetadataError(at, f"a bit field of {size} bits does not fit its type")
        self._notes.refused_elsewhere("a bit field is written as name:bits")
        return draft._replace(type=replace(draft.type, size=size, alignment=1), character=False)

    def _dimensions(self, draft: Draft) -> Draft:
        tokens, at = self._tokens, self._tokens.position
        lengths: list[int | Reference] = []
        while tokens.accept("["):
            length: int | str = tokens.path() if tokens.peek().isidentifier() else tokens.integer()
            if isinstance(length, str) and length.startswith("env."):
                number = self._environment.get(length.removeprefix("env."))
                length = number if isinstance(number, int) else length
            lengths.append(
                checked_length(at, length) if isinstance(length, int) else reference_to(at, length)
            )
            tokens.expect("]")
        for each in reversed(lengths):
            fixed, reference = (each, None) if isinstance(each, int) else (UNRESOLVED, each)
            if draft.character:
                draft = compose(at, String(fixed), reference=reference)
            else:
                draft = compose(at, Array(draft.type, fixed), (draft,), reference=reference)
        return draft

    def _tagged(self, keyword: str) -> Draft | str:
        """Read a `struct`, `variant` or `enum`: its declaration, or a use of its name."""
        tokens, at = self._tokens, self._tokens.position
        name = f"{keyword} {tokens.word()}" if tokens.peek().isidentifier() else None
        tag = None
        if keyword == "variant" and tokens.accept("<"):
            tag = reference_to(at, path := tokens.path())
            if "." in path:
                self._notes.refused_elsewhere("a variant's tag is a path, not a name")
            tokens.expect(">")
        if name and tokens.peek() == "*":
            return name
        if name and tokens.peek() not in ("{", ":"):
            draft = self._named(name)
        else:
            if keyword == "variant":
                # A variant may be declared without a tag, but not used without one.
                reference = tag or Reference(at, ())
                draft = self._compound(keyword)._replace(reference=reference, unresolved=True)
            else:
                draft = self._enumeration() if keyword == "enum" else self._aligned(self._struct())
            if name:
                self._define(name, draft)
        if keyword == "struct":
            return self._aligned(draft)
        return draft._replace(reference=tag) if tag else draft

    def _aligned(self, draft: Draft) -> Draft:
        tokens = self._tokens
        if tokens.peek() != "align" or tokens.items[tokens.position + 1] != "(":
            return draft
        tokens.position += 2
        alignment = checked_alignment(tokens.position, tokens.integer())
        tokens.expect(")")
        if not isinstance(draft.type, Struct):
            raise MetadataError(tokens.position, "only a structure can have align()")
        return draft._replace(type=Struct(draft.type.members, alignment))

    def _struct(self) -> Draft:
        """Read a structure's members. A kernel repeats the same ones in hundreds of events."""
        tokens, at = self._tokens, self._tokens.position
        ahead = tokens.items[at : at + _REPEATED_TOKENS]
        if "}" not in ahead or any(self._scopes[1:]):
            return self._compound("struct")
        text = ahead[: ahead.index("}") + 1]
        key = (len(self._scopes), len(self._scopes[0]), *text)  # names are only ever added
        if key in self._structs:
            tokens.position += len(text)
            return self._structs[key]
        draft = self._compound("struct")
        if tokens.position == at + len(text) and not draft.unresolved and "env" not in text:
            self._structs[key] = draft
        return draft

    def _compound(self, keyword: str) -> Draft:
        tokens, at = self._tokens, self._tokens.position
        declared: list[Declared] = []
        tokens.expect("{")
        self._enter_scope()
        while not tokens.accept("}"):
            if tokens.peek() in ("typedef", "typealias"):
                self._declaration()
                continue
            specifier = self._specifier(declares=True)
            if isinstance(specifier, str) or tokens.peek() != ";":
                declared += self._declarators(specifier)
            tokens.expect(";")
        self._scopes.pop()
        spellings = [spelling for spelling, _, _ in declared]
        drafts = [draft for _, _, draft in declared]
        if len({spelling.removeprefix("_") for spelling in spellings}) < len(spellings):
            self._notes.refused_elsewhere("two members have one name, so one of them is renamed")
        if not (KEYWORDS.isdisjoint(spellings) and self._scopes[0].keys().isdisjoint(spellings)):
            self._notes.refused_elsewhere("a field is named like a keyword or a type")
        names = display_names(spellings, [true_name for _, true_name, _ in declared])
        members = tuple(zip(names, [draft.type for draft in drafts], strict=True))
        if keyword == "struct":
            return compose(at, Struct(members), drafts, spellings)
        options = tuple(Option(name, (), member) for name, member in members)
        return compose(at, Variant(UNRESOLVED, options), drafts, spellings)

    def _enumeration(self) -> Draft:
        tokens, at = self._tokens, self._tokens.position
        self._enter_scope()
        container = self._specified(self._specifier(False) if tokens.accept(":") else "int")
        self._scopes.pop()
        if not isinstance(container.type, Integer):
            raise MetadataError(at, "an enumeration must be based on an integer type")
        labels: dict[str, list[tuple[int, int]]] = {}
        high = -1
        tokens.expect("{")
        while not tokens.accept("}"):
            label = tokens.string() if tokens.peek().startswith('"') else tokens.word("a label")
            low = high = tokens.integer() if tokens.accept("=") else high + 1
            if tokens.accept("..."):
                high = tokens.integer()
            if low > high:
                raise MetadataError(tokens.position, f'the range of "{label}" runs backwards')
            labels.setdefault(label, []).append((low, high))
            if tokens.peek() != "}":
                tokens.expect(",")
        if not labels:
            self._notes.refused_elsewhere("an enumeration has no labels")
        named = tuple((label, tuple(ranges)) for label, ranges in labels.items())
        return compose(at, replace(container.type, labels=named))._replace(clock=container.clock)
