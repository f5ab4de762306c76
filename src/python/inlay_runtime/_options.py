"""Keywords as Inlay's JSON options."""

import json
import os
from collections.abc import Mapping
from typing import Any

from inlay_runtime._errors import error_of


def plain(value: Any, key: str) -> Any:
    if isinstance(value, Mapping):
        given = {str(name): item for name, item in value.items() if item is not None}
        return {name: plain(item, f"{key}.{name}" if key else name) for name, item in given.items()}
    if isinstance(value, list | tuple):
        return [plain(item, key) for item in value]
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    if isinstance(value, str | int | float) or value is None:
        return value
    if hasattr(value, "tolist"):
        return value.tolist()
    raise error_of("invalid_option", f"option '{key}' cannot be a {type(value).__name__}")


def normalised(options: Mapping[str, Any]) -> dict[str, Any]:
    """None leaves an option unset, paths and NumPy's numbers will do, and one back end needs no list."""
    result: dict[str, Any] = plain(options, "")
    if isinstance(result.get("backends"), str):
        result["backends"] = [result["backends"]]
    return result


def to_json(options: Mapping[str, Any]) -> str:
    return json.dumps(normalised(options))
