"""Makes the tables of docs/options.md from the JSON Schema of the options."""

import json
import re
from collections.abc import Iterator

from tools.driver import Json

BACKENDS = ("cpu", "opencl", "reference")
GENERATED = re.compile(r"(<!-- ./dev docs: (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)
TYPES = {"boolean": "boolean", "integer": "integer", "string": "string", "array": "list", "object": "object"}


def resolved(schema: Json, node: Json) -> Json:
    if "$ref" not in node:
        return node
    target = schema
    for key in node["$ref"].split("/")[1:]:
        target = target[key]
    return resolved(schema, target)


def leaves(schema: Json, node: Json, prefix: str = "") -> Iterator[tuple[str, Json]]:
    """Each option under its dotted key. The schema repeats those keys at its top, which are passed over."""
    for key, child in node["properties"].items():
        if "." in key or key == "$schema":
            continue
        if "properties" in child:
            yield from leaves(schema, child, f"{prefix}{key}.")
        else:
            yield prefix + key, resolved(schema, child)


def values(node: Json) -> str:
    if "anyOf" in node:
        return " or ".join(map(values, node["anyOf"]))
    if "enum" in node:
        return ", ".join(f'`"{word}"`' for word in node["enum"] if isinstance(word, str))
    if node["type"] == "integer" and node["maximum"] <= 1_000_000:
        return f"{node['minimum']} to {node['maximum']:,}"
    return TYPES[node["type"]]


def table(options: list[tuple[str, Json]]) -> str:
    rows = ["| Key | Takes | Default | Meaning |", "|---|---|---|---|"]
    for key, node in options:
        default = f"`{json.dumps(node['default'])}`" if "default" in node else "unset"
        rows.append(f"| `{key}` | {values(node)} | {default} | {node['description']} |")
    return "\n".join([*rows, ""])


def filled(page: str, schema: Json) -> str:
    """The page with each of its marked tables made afresh."""
    common = dict(leaves(schema, schema["definitions"]["other_backend"]))
    options = list(leaves(schema, schema))
    of_backends = [(key, node) for key, node in options if key.partition(".")[0] in BACKENDS]
    tables = {
        "general": [option for option in options if option not in of_backends],
        "builtin": [(key, node) for key, node in of_backends if key.partition(".")[2] not in common],
        # Where such an option is also a general one, that is its default.
        "common": [
            (f"<id>.{key}", {name: value for name, value in node.items() if name != "default"})
            for key, node in common.items()
        ],
    }
    return GENERATED.sub(lambda at: at[1] + table(tables[at[2]]) + at[3], page)
