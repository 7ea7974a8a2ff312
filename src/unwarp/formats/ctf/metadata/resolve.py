"""Turn drafts into final types, by finding the field that each reference names.

The rule is the same in both versions of CTF: the target is an integer that is decoded before
the field that needs it. A path may enter an array only on the way to the current element.
"""

from collections.abc import Mapping
from dataclasses import replace
from itertools import pairwise, product

from unwarp import limits
from unwarp.formats.ctf.metadata.draft import (
    At,
    Draft,
    MetadataError,
    Reference,
    over_limit,
    with_children,
)
from unwarp.schema import (
    Array,
    Blob,
    FieldType,
    Integer,
    Location,
    Optional,
    Ranges,
    Scope,
    String,
    Struct,
    Variant,
)

#: The drafts from a scope's root down to a field, each with the position of the next.
Trail = list[tuple[Draft, int]]
#: The display names on the way to a target, and its drafts: one for each option that has it.
Found = tuple[tuple[str, ...], list[Draft]]


class Resolver:
    """Resolves the scopes of one trace, and limits the work that they add up to."""

    def __init__(self, tsdl: bool) -> None:
        self._tsdl = tsdl
        #: What was resolved here, but that babeltrace2 refuses. An ordered set.
        self.dialect: dict[str, None] = {}
        self._fields = self._characters = 0
        self._positions: dict[int, tuple[Draft, dict[str, int]]] = {}
        self._roots: Mapping[Scope, Draft] = {}
        self._scope = Scope.PAYLOAD
        self._trail: Trail = []
        self._is_lenient = False  # a name may have one underscore more or less than its field

    def spend(self, at: At, fields: int, characters: int = 0) -> None:
        self._fields += fields
        self._characters += characters
        if self._fields > limits.FIELDS_PER_TRACE:
            raise over_limit(
                at, f"all types expand to more than {limits.FIELDS_PER_TRACE:,} fields"
            )
        if self._characters > limits.EXPANDED_CHARACTERS:
            most = f"{limits.EXPANDED_CHARACTERS:,} characters"
            raise over_limit(at, f"all names and labels expand to more than {most}")

    def resolve(self, at: At, scope: Scope, roots: Mapping[Scope, Draft]) -> Struct:
        """Return the structure of `roots[scope]`, whose references may name earlier roots."""
        self.spend(at, roots[scope].weight, roots[scope].characters)
        self._roots, self._scope, self._trail = roots, scope, []
        resolved = self._resolve(roots[scope])
        if not isinstance(resolved, Struct):
            name = scope.name.lower().replace("_", " ")
            raise MetadataError(at, f"the {name} must be a structure")
        return resolved

    def _resolve(self, draft: Draft) -> FieldType:
        if not draft.unresolved:
            return draft.type
        children = []
        for position, child in enumerate(draft.children):
            self._trail.append((draft, position))
            children.append(self._resolve(child))
            self._trail.pop()
        resolved = with_children(draft.type, children)
        if draft.reference is None:
            return resolved
        location, targets = self._locate(draft.reference)
        if isinstance(resolved, Variant) and self._tsdl:
            resolved = self._select_by_label(draft.reference, resolved, draft.spellings, targets[0])
        elif isinstance(resolved, Optional):
            if any((target.kind == "boolean") != (resolved.ranges is None) for target in targets):
                raise _refusal(draft.reference, "needs ranges if, and only if, it is an integer")
        elif any(target.kind != "integer" for target in targets):
            raise _refusal(draft.reference, "is not an integer")
        if isinstance(resolved, Variant | Optional):
            return replace(resolved, selector=location)
        if any(target.signed for target in targets):
            self.dialect["a sequence's length is a signed integer"] = None
        assert isinstance(resolved, Array | String | Blob)
        return replace(resolved, length=location)

    def _select_by_label(
        self, reference: Reference, variant: Variant, spellings: tuple[str, ...], tag: Integer
    ) -> Variant:
        """Give each option the values of the label that is spelt like it."""
        self.spend(reference.at, sum(len(ranges) for _, ranges in tag.labels))
        labels: dict[str, Ranges] = dict(tag.labels)
        unclaimed = labels.keys() - spellings
        options = tuple(
            replace(option, ranges=labels.get(spelling) or labels[option.name])
            if spelling in labels or option.name in unclaimed
            else option
            for spelling, option in zip(spellings, variant.options, strict=True)
        )
        if not any(option.ranges for option in options):
            raise _refusal(reference, "is not an enumeration with a label for any of the options")
        if not labels.keys() >= set(spellings):
            self.dialect["a variant has an option that no label is spelt like"] = None
        ranges = sorted(pair for option in options for pair in option.ranges)
        if any(low <= high for (_, high), (low, _) in pairwise(ranges)):
            self.dialect["a value selects two options of a variant, so the first is taken"] = None
        return Variant(variant.selector, options)

    def _locate(self, reference: Reference) -> tuple[Location, list[Integer]]:
        if not reference.path:
            raise MetadataError(reference.at, "this variant is used, but has no tag")
        leniencies = (False, True) if self._tsdl else (False,)
        for is_lenient, (scope, level) in product(leniencies, self._starts(reference)):
            self._is_lenient = is_lenient
            if level is None:
                names, drafts = self._descend(reference, self._roots[scope], reference.path)
            else:
                names, drafts = self._follow(reference, level)
            targets = [draft.type for draft in drafts if isinstance(draft.type, Integer)]
            if len(targets) < len(drafts):
                raise _refusal(reference, "is not an integer")
            if targets:
                if level is None and reference.scope is None:
                    self.dialect["a path into an earlier scope is not given in full"] = None
                if is_lenient:
                    self.dialect["a length or a selector is named with another underscore"] = None
                return Location(scope, names), targets
        raise _refusal(reference, "does not name a field that is decoded before this one")

    def _starts(self, reference: Reference) -> list[tuple[Scope, int | None]]:
        """Return where to look: a level of the trail, or None for an earlier scope's root."""
        scope = self._scope
        if reference.scope == scope:
            return [(scope, 0)] if self._trail else []
        earlier = [other for other in sorted(self._roots, reverse=True) if other < scope]
        if reference.scope is not None:
            return [(reference.scope, None)] if reference.scope in earlier else []
        starts: list[tuple[Scope, int | None]] = [
            (scope, level)
            for level in reversed(range(len(self._trail)))
            if isinstance(self._trail[level][0].type, Struct)
        ]
        if reference.levels_up is not None:
            return starts[reference.levels_up : reference.levels_up + 1]
        return starts + [(other, None) for other in earlier]

    def _follow(self, reference: Reference, start: int) -> Found:
        """Follow a path down the trail, until it turns into a member that is already decoded."""
        path = reference.path
        names: tuple[str, ...] = ()
        for level, (draft, current) in enumerate(self._trail):
            if isinstance(draft.type, Struct):
                if level >= start:
                    position = self._position(draft, path[0]) if path else None
                    if position is None or position > current:
                        break
                    if position < current:
                        rest, targets = self._descend(reference, draft, path)
                        return names + rest, targets
                    path = path[1:]
                names += (draft.type.members[current][0],)
            elif level >= start and path and self._position(draft, path[0]) == current:
                path = path[1:]  # TSDL names a variant's option; CTF 2's have no spellings
        return (), []

    def _descend(self, reference: Reference, draft: Draft, path: tuple[str, ...]) -> Found:
        """Follow a path through a field that is already decoded."""
        field_type = draft.type
        # TSDL may name a variant's option; CTF 2 always passes through the selected one.
        names_option = self._tsdl and (not path or self._position(draft, path[0]) is not None)
        if isinstance(field_type, Optional | Variant) and not names_option:
            self.spend(reference.at, len(draft.children))
            found = [self._descend(reference, child, path) for child in draft.children]
            names = next((names for names, targets in found if targets), ())
            return names, [target for _, targets in found for target in targets]
        if not path:
            return (), [draft]
        position = self._position(draft, path[0])
        if position is None:
            return (), []
        names, targets = self._descend(reference, draft.children[position], path[1:])
        if isinstance(field_type, Struct):
            names = (field_type.members[position][0], *names)
        return names, targets

    def _position(self, draft: Draft, name: str) -> int | None:
        if id(draft) not in self._positions:
            positions: dict[str, int] = {}
            for position, spelling in enumerate(draft.spellings):
                positions.setdefault(spelling, position)
            self._positions[id(draft)] = draft, positions  # holding the draft keeps its id unique
        positions = self._positions[id(draft)][1]
        if name in positions or not self._is_lenient:
            return positions.get(name)
        return positions.get("_" + name, positions.get(name.removeprefix("_")))


def _refusal(reference: Reference, cause: str) -> MetadataError:
    return MetadataError(
        reference.at, f'the length or selector "{".".join(reference.path)}" {cause}'
    )
