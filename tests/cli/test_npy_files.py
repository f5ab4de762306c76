"""`.npy` files pass through an Identity model unchanged, however they were saved."""

import io

import ml_dtypes
import numpy as np
import pytest

TYPES = ["f2", "f4", "f8", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "?"]


def saved(array, version=None):
    stream = io.BytesIO()
    np.lib.format.write_array(stream, array, version)
    return stream.getvalue()


def with_header(text, data=b""):
    return b"\x93NUMPY\x01\x00" + len(text).to_bytes(2, "little") + text.encode() + data


def counting(shape, dtype):
    return (np.arange(np.prod(shape, dtype=int)) * 5 % 101).reshape(shape).astype(dtype)


@pytest.fixture
def send(inlay, one_node_model, tmp_path):
    def call(content, dtype, shape):
        (tmp_path / "x.npy").write_bytes(content)
        model = one_node_model("Identity", dtype, shape)
        return inlay.call("run", model, "--input", f"x={tmp_path}/x.npy", "--output-dir", tmp_path / "a/b")

    return call


@pytest.fixture
def check(send, tmp_path):
    def call(content, want):
        result = send(content, want.dtype, want.shape)
        assert result.returncode == 0, result.stderr
        got = np.load(tmp_path / "a/b/output_0.npy")
        np.testing.assert_array_equal(
            got.view(want.dtype) if got.dtype.kind == "V" else got, want, strict=True
        )

    return call


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("code", TYPES)
def test_types_and_byte_orders(check, code, order):
    check(saved(counting((3, 5), order + code)), counting((3, 5), code))


def test_bfloat16(check):
    array = counting((4,), ml_dtypes.bfloat16)
    check(saved(array), array)


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
def test_versions(check, version):
    array = counting((2, 3), "f4")
    check(saved(array, version), array)


@pytest.mark.parametrize("shape", [(), (1,), (7,), (0,), (2, 0, 3), (2, 3, 4, 5)])
@pytest.mark.parametrize("order", "CF")
def test_shapes_and_memory_orders(check, shape, order):
    array = counting(shape, "i2")
    check(saved(np.array(array, ">i2", order=order)), array)


def test_header_from_another_writer(check):
    array = counting((2, 3), "f4")
    check(with_header('{"shape":(2L,3L),"fortran_order":False,"descr":"<f4"}', array.tobytes()), array)


def test_any_nonzero_byte_is_true(check):
    content = with_header("{'descr': '|b1', 'fortran_order': False, 'shape': (3,)}", bytes([0, 1, 200]))
    check(content, np.array([False, True, True]))


GOOD = saved(counting((2, 3), "f4"))
BAD_FILES = {
    "empty": (b"", "not a .npy"),
    "text": (b"1,2,3\n4,5,6\n", "not a .npy"),
    "archive": (b"PK\x03\x04" + bytes(40), ".npz"),
    "future version": (GOOD[:6] + b"\x09" + GOOD[7:], "version 9"),
    "cut in the header": (GOOD[:40], "header"),
    "cut in the data": (GOOD[:-1], "cut short"),
    "huge header": (b"\x93NUMPY\x02\x00\xff\xff\xff\xff{", "header"),
    "huge shape": (GOOD.replace(b"(2, 3), }" + b" " * 12, b"(2000000, 3000000), }"), "cut short"),
    "overflowing shape": (GOOD.replace(b"(2, 3), }" + b" " * 20, b"(20000000000, 30000000000), }"), "shape"),
    "negative size": (GOOD.replace(b"(2, 3)", b"(2,-3)"), "header"),
    "no shape": (with_header("{'descr': '<f4', 'fortran_order': False}"), "header"),
    "too many axes": (saved(np.zeros((1,) * 20, "f4")), "dimensions"),
    "complex": (saved(np.zeros((2, 3), "c8")), "c8"),
    "strings": (saved(np.array(["a"])), "U1"),
    "objects": (saved(np.array([None])), "'|O'"),
    "records": (saved(np.zeros(2, [("a", "f4")])), "plain array"),
}


@pytest.mark.parametrize("kind", BAD_FILES)
def test_bad_files_are_refused(send, kind):
    content, cause = BAD_FILES[kind]
    result = send(content, np.float32, (2, 3))
    assert result.returncode == 1
    assert "x.npy" in result.stderr
    assert cause in result.stderr
