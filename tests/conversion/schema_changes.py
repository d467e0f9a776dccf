"""The differences between consecutive versions of ONNX's operators. Run it with operators' names to read them."""

import difflib
import sys
from itertools import pairwise

import onnx


def version_pairs():
    """Each standard operator's schema with the one that follows it."""
    schemas = [schema for schema in onnx.defs.get_all_schemas_with_history() if not schema.domain]
    schemas.sort(key=lambda schema: (schema.name, schema.since_version))
    return [(before, after) for before, after in pairwise(schemas) if before.name == after.name]


def documentation(schema):
    parts = [*schema.inputs, *schema.outputs, *(schema.attributes[name] for name in sorted(schema.attributes))]
    return "\n".join([schema.doc or "", *(f"{part.name}: {part.description}" for part in parts)])


def documentation_changed(before, after):
    return documentation(before).split() != documentation(after).split()


def breaking_changes(before, after):
    """The differences in signature that can make an old node invalid or change its meaning, except in types."""
    if after.deprecated and not before.deprecated:
        yield "deprecated"
    for kind in ("input", "output"):
        old, new = getattr(before, f"{kind}s"), getattr(after, f"{kind}s")
        if getattr(after, f"min_{kind}") > getattr(before, f"min_{kind}") or len(new) < len(old):
            yield f"the number of {kind}s"
        old_names, new_names = [slot.name for slot in old], [slot.name for slot in new]
        if any(name in new_names and new_names.index(name) != slot for slot, name in enumerate(old_names)):
            yield f"the order of {kind}s"
    for name, old in before.attributes.items():
        new = after.attributes.get(name)
        if new is None:
            yield f"{name} removed"
        elif (old.type, old.default_value) != (new.type, new.default_value):
            yield f"{name} has another type or default"
    for name, new in after.attributes.items():
        if new.required and not (name in before.attributes and before.attributes[name].required):
            yield f"{name} required"


def lost_types(before, after, kind):
    """For each input or output, its position and the types that it may no longer have."""
    pairs = enumerate(zip(getattr(before, kind), getattr(after, kind)))
    return [(slot, lost) for slot, (old, new) in pairs if (lost := set(old.types) - set(new.types))]


if __name__ == "__main__":
    for before, after in version_pairs():
        if after.name in sys.argv[1:]:
            labels = [f"{schema.name} {schema.since_version}" for schema in (before, after)]
            texts = [documentation(schema).splitlines() for schema in (before, after)]
            print(*difflib.unified_diff(*texts, *labels, lineterm=""), *breaking_changes(before, after), sep="\n")
