"""Options under dotted keys, whose values may be strings."""

import json
from collections.abc import Mapping
from typing import Any

from inlay_runtime._options import plain


def flattened(options: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """The key `options` holds a whole JSON object, which the others override."""
    given = plain(options, "")
    whole = given.pop("options", {})
    flat = flattened(json.loads(whole) if isinstance(whole, str) else whole, prefix) if whole else {}
    for key, value in given.items():
        flat |= flattened(value, f"{prefix}{key}.") if isinstance(value, dict) else {prefix + key: value}
    return flat


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value)


def as_value(value: Any) -> Any:
    try:
        return json.loads(value) if isinstance(value, str) else value
    except json.JSONDecodeError:
        return value


def as_list(value: Any) -> Any:
    value = as_value(value)
    return [item.strip() for item in value.split(",")] if isinstance(value, str) else value
