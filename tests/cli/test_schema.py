"""The JSON Schema of the options and the real parser must accept and refuse the same things."""

import itertools
import json
import re

import pytest
from jsonschema import Draft7Validator

from tools.paths import BUILD, ROOT

TEXT = (ROOT / "schema/options.schema.json").read_text()
SCHEMA = json.loads(TEXT)
VALIDATOR = Draft7Validator(SCHEMA)
PLUGIN = BUILD / "examples/libtiny_plugin.so"
TYPES = re.findall(
    r'"(b?float\d+|u?int\d+|bool)"', (ROOT / "include/inlay/detail/tensor/data_type.hpp").read_text()
)


def keys_in_the_schema():
    """Each key with the words that it takes, leaving out what every back end has."""
    keys = {}
    for name, entry in SCHEMA["properties"].items():
        for key, inner in entry.get("properties", {}).items():
            if "$ref" not in inner:
                keys[f"{name}.{key}"] = inner.get("enum", [])
        if "properties" not in entry and "." not in name and name != "$schema":
            keys[name] = []
    return keys


COMMON_KEYS = ["exclude", "precision", "fast_math", "cost.float16.time"]
KEYS = [
    *keys_in_the_schema(),
    *(f"{backend}.{key}" for backend in ("cpu", "opencl", "reference", "tiny") for key in COMMON_KEYS),
    *("$schema", "shapes.x", "state.x"),
]
VALUES = [None, True, -1, 0, 0.5, 2.0, "", "text", "fp16", "bf16", "auto", "aB" * 32, [], ["cpu"], [1, 2], {}]
EDGES = {
    "backends": [["auto"], ["auto", "cpu"], ["npu", "cpu"], ["cpu", 1]],
    "cpu.threads": [1024, 1025],
    "async.threads": [1, 1024, 1025],
    "async.queue": [1, 10**6, 10**6 + 1],
    "opencl.device": [99, 100],
    "seed": [2**53, 2**54],
    "cache.fd": [2**31 - 1, 2**31],
    "cache.max_bytes": [2**63, 2**64],
    "cache.token": ["a" * 63, "a" * 65, "g" * 64],
    "limits.memory_bytes": [2**63, 2**64],
    "shapes": [{"a.b": [0]}, {"x": 1}],
    "shapes.x": [[1] * 12, [1] * 13, [-1], [1.5], [2**53], [2**54]],
    "state": [{"a.b": "y"}, {"x": 1}],
    "state.x": [
        *({"from": output} for output in ("y", "", 1)),
        *({"from": "y", key: value} for key in ("initial_shape", "max_shape", "to") for value in ([1], 1)),
        {"max_shape": [1]},
    ],
}


def spellings(key, value):
    """Every mix of dots and nesting, with the fully nested one first."""
    *outer, last = key.split(".")
    for dots in itertools.product((False, True), repeat=len(outer)):
        name, inner = last, value
        for part, dot in zip(reversed(outer), dots, strict=True):
            name, inner = (f"{part}.{name}", inner) if dot else (part, {name: inner})
        yield {name: inner}


@pytest.fixture
def agreed(inlay, tmp_path):
    """Whether both accept the options. They are checked before the model is found to be absent."""

    def verdict(options):
        with_plugin = {"plugins": [str(PLUGIN)]} if '"tiny' in json.dumps(options) else {}
        text = json.dumps(options | with_plugin)
        message = inlay.call("inspect", tmp_path / "absent.onnx", "--options", text).stderr
        lacks_a_file = "absent.onnx" in message or "cannot open the tuning file" in message
        accepted = lacks_a_file or ("plug-in" in message and "plugins" in options)
        assert accepted or "option" in message, message
        assert VALIDATOR.is_valid(options) == accepted, f"{options}: {message}"
        return accepted

    return verdict


def test_the_command_prints_a_valid_schema(inlay):
    Draft7Validator.check_schema(SCHEMA)
    assert inlay.call("schema").stdout == TEXT, "run ./dev docs"


def test_the_manual_has_every_key():
    manual = (ROOT / "docs/options.md").read_text()
    assert [key for key in keys_in_the_schema() if f"| `{key}` |" not in manual] == []


@pytest.mark.parametrize("key", KEYS)
def test_schema_and_parser_agree_on_values(agreed, key):
    by_verdict = {}
    for value in [*VALUES, *EDGES.get(key, []), *keys_in_the_schema().get(key, [])]:
        by_verdict[agreed(next(spellings(key, value)))] = value
    assert set(by_verdict) == {True, False}
    for verdict, value in by_verdict.items():
        assert all(agreed(options) == verdict for options in spellings(key, value))


@pytest.mark.parametrize("name", [*TYPES, "float8", "half"])
def test_schema_and_parser_agree_on_costs(agreed, name):
    for options in spellings(f"cpu.cost.{name}.power", 2):
        assert agreed(options) == (name in TYPES)


@pytest.mark.parametrize(
    "key",
    ["bakends", "threads", "cpu", "cache", "npu", "cpu.thread", "cpu.device", "opencl.threads", "reference.x",
     "cache.dri", "cache.exclude", "async.x", "limits.x", "dump.x", "name.x", "cpu.threads.x", "cpu.cost",
     "cpu.cost.int8", "cpu.cost.int8.price"],
)  # fmt: skip
def test_unknown_keys_are_refused_by_both(agreed, key):
    for value in (1, ["x"]):
        assert not any(agreed(options) for options in spellings(key, value))


@pytest.mark.parametrize("key", ["npu.cores", "npu.memory.banks"])
def test_a_back_end_that_is_added_later_may_have_any_key(agreed, key):
    for value, verdict in [
        (True, True),
        (2, True),
        ("x", True),
        (["x"], True),
        ([1], False),
        (None, False),
        ({}, False),
    ]:
        assert all(agreed(options) == verdict for options in spellings(key, value))


def test_a_plug_ins_own_key(agreed):
    assert agreed({"tiny": {"sums": "double"}})


def test_the_defaults_are_accepted(agreed):
    def defaults(entry):
        if "default" in entry:
            return entry["default"]
        found = {key: defaults(inner) for key, inner in entry.get("properties", {}).items()}
        return {key: value for key, value in found.items() if value != {}}

    assert agreed(defaults(SCHEMA))


def test_a_file_may_name_its_schema(inlay, digits):
    report = inlay.inspect(digits, options={"$schema": "options.schema.json", "backends": ["reference"]})
    assert {node["backend"] for node in report["nodes"]} == {"reference"}
