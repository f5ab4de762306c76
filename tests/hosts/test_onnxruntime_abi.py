"""src/hosts/onnxruntime/abi.hpp against ONNX Runtime's own headers, which conda-forge has."""

import re
import shutil
import subprocess

import pytest

from tools.catalog import UnavailableError
from tools.paths import CACHE, ROOT

ABI = ROOT / "src/hosts/onnxruntime/abi.hpp"
RELEASE = "1.24.2"

# Ours and theirs are in different namespaces, so two types are the same if they are spelled the same. A void*
# of ours stands for any pointer.
PRELUDE = f"""
#include <onnxruntime_c_api.h>
#include <string_view>
#include <type_traits>
#include "{ABI}"
namespace ours = inlay::detail::hosts::ort;
template <class T> constexpr std::string_view name_of() {{
  const std::string_view all = __PRETTY_FUNCTION__, name = all.substr(all.find("T = ") + 4);
  const std::string_view whole = name.substr(0, name.find_first_of(";]"));
  return whole.substr(whole.find_last_of(':') + 1);
}}
template <class A, class B> constexpr bool same = name_of<A>() == name_of<B>();
template <class A, class B> constexpr bool same<A*, B*> =
    std::is_const_v<A> == std::is_const_v<B> &&
    (std::is_void_v<A> || same<std::remove_const_t<A>, std::remove_const_t<B>>);
template <class R, class... P, class S, class... Q, bool quiet>
constexpr bool same<R(P...), S(Q...) noexcept(quiet)> = same<R, S> && (same<P, Q> && ...);
template <class Table, int index, class Signature>
constexpr bool fits(ours::Slot<Table, index, Signature>, std::size_t offset, auto function) {{
  return index * sizeof(void*) == offset && same<Signature*, decltype(function)>;
}}
static_assert(ours::api_version == ORT_API_VERSION);
"""


@pytest.fixture(scope="module")
def headers():
    prefix = CACHE / f"onnxruntime-cpp-{RELEASE}"
    folder = prefix / "include/onnxruntime/core/session"
    if not folder.exists():
        command = ["micromamba", "create", "-qy", "-p", prefix, "-c", "conda-forge", "--no-deps"]
        if not shutil.which("micromamba") or subprocess.call([*command, f"onnxruntime-cpp={RELEASE}=*cpu"]):
            raise UnavailableError("needs micromamba and conda-forge for ONNX Runtime's headers")
    return folder


def claims(source):
    source = re.sub(r"//.*", "", source)
    for kind, name in re.findall(r"^inline constexpr (Call|Slot<\w+)[^;]*?>\s+(\w+);", source, re.M):
        table = kind.partition("<")[2] or "OrtApi"
        yield f"fits(ours::{name}, offsetof({table}, {name}), decltype({table}::{name})())"
    for name, body in re.findall(r"^enum (\w+) : int \{(.*?)\};", source, re.M | re.S):
        yield f"sizeof(ours::{name}) == sizeof({name})"
        yield from (f"int(ours::{value}) == int({value})" for value in re.findall(r"(\w+) =", body))
    for name, body in re.findall(r"^struct (\w+) \{\n(.*?)^\};", source, re.M | re.S):
        yield f"sizeof(ours::{name}) == sizeof({name})"
        for function, field in re.findall(r"\(\*(\w+)\)|(\w+);", body):
            member = function or field
            yield f"offsetof(ours::{name}, {member}) == offsetof({name}, {member})"
            yield f"same<decltype(ours::{name}::{member}), decltype({name}::{member})>"


def complaints(headers, lines):
    program = PRELUDE + "".join(f"static_assert({line});\n" for line in lines)
    command = ["c++", "-std=c++20", "-fsyntax-only", "-w", f"-I{headers}", "-x", "c++", "-"]
    return subprocess.run(command, input=program, text=True, capture_output=True).stderr


@pytest.mark.large
def test_every_declaration_is_onnx_runtime_s(headers):
    lines = list(claims(ABI.read_text()))
    assert sum(line.startswith("fits") for line in lines) == ABI.read_text().count("\ninline constexpr") - 1
    assert not complaints(headers, lines)


@pytest.mark.large
@pytest.mark.parametrize(("place", "signature"), [("GetOutputs", "GetInputs"), ("GetInputs", "GetNodes")])
def test_a_wrong_place_or_signature_would_be_noticed(headers, place, signature):
    line = (
        f"fits(ours::Graph_GetInputs, offsetof(OrtApi, Graph_{place}), decltype(OrtApi::Graph_{signature})())"
    )
    assert "static assertion failed" in complaints(headers, [line])
