"""Programs and data give the same results however, and wherever, they were saved."""

import ctypes
import locale
import os
import subprocess
import zipfile
from pathlib import Path

import lazuli as package
import numpy as np
import pytest
from arrays import assert_same
from test_files import entry, npy_bytes, safetensors_bytes
from test_ir_text import through_mlir

SAMPLES = sorted((Path(__file__).resolve().parents[1] / "data" / "ir").glob("*.mlir"))
SCALE = """// Scales by about 2.5.
func.func @main(%x: tensor<2x3xf64>) -> tensor<2x3xf64> {
  %0 = stablehlo.constant dense<[1.5, 2.5, 0.325E+1]> : tensor<3xf64>
  %1 = stablehlo.broadcast_in_dim %0, dims = [1] : (tensor<3xf64>) -> tensor<2x3xf64>
  %2 = stablehlo.multiply %x, %1 : tensor<2x3xf64>
  %3 = chlo.erf_inv %x : tensor<2x3xf64> -> tensor<2x3xf64>
  check.expect_almost_eq %3, %x, tolerance = 0.5 : tensor<2x3xf64>
  return %2 : tensor<2x3xf64>
}
"""
X = np.array([[0.5, 0.25, -0.125], [0, 0.75, 1e-20]])
SCALED = X * [1.5, 2.5, 3.25]


@pytest.fixture
def shown(lazuli, tmp_path):
    def show(contents, status=0):
        (tmp_path / "program.mlir").write_bytes(contents)
        return lazuli("show", tmp_path / "program.mlir", "--stage", "ir", status=status)

    return show


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda path: path.stem)
def test_every_op_with_crlf_tabs_a_bom_and_no_last_newline(shown, sample):
    text = sample.read_text()
    saved = text.rstrip().replace("\n  ", " \n\t").replace("\n", "\r\n").encode("utf-8-sig")
    assert shown(saved).stdout == shown(text.encode()).stdout


def test_debug_locations_with_crlf_and_windows_paths(shown):
    text = (SAMPLES[0].parent / "shared_ops.mlir").read_text()
    located = through_mlir(text, enable_debug_info=True).replace('"-"', r'"C:\\Mes données\\a (1).py"')
    assert "données" in located
    assert shown(located.replace("\n", "\r\n").encode()).stdout == shown(text.encode()).stdout


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_utf16_is_refused_by_name(shown, encoding):
    assert "UTF-16" in shown(f"\ufeff{SCALE}".encode(encoding), status=1).stderr


@pytest.mark.parametrize("name", ["été à Århus", "e\u0301 日本 %s #1", os.fsdecode(b"latin \xe9")])
def test_any_path(lazuli, tmp_path, name):
    folder = tmp_path / name
    folder.mkdir()
    (folder / name).write_text(SCALE)
    np.save(folder / f"{name}.npy", X)
    lazuli("run", folder / name, "--input", folder / f"{name}.npy", "--output-dir", folder / "é é")
    assert_same(np.load(folder / "é é" / "0.npy"), SCALED)


def test_npz_members_in_any_order_and_version(lz, tmp_path):
    with zipfile.ZipFile(tmp_path / "a.npz", "w") as archive:
        archive.comment = b"a comment"
        archive.writestr("fortran.npy", npy_bytes(np.asfortranarray(X), version=(2, 0)), zipfile.ZIP_DEFLATED)
        with archive.open("big.npy", "w", force_zip64=True) as member:
            member.write(npy_bytes(X.astype(">f8"), version=(3, 0)))
    arrays = lz.read_bundle("npz", tmp_path / "a.npz")[0]
    assert list(arrays) == ["fortran", "big"]
    for array in arrays.values():
        assert_same(array.numpy(), X)


@pytest.mark.parametrize("odd", range(1, 8))
def test_safetensors_after_a_tensor_of_odd_size(lz, tmp_path, odd):
    header = {"x": entry(odd, odd + X.nbytes, X.shape, "F64"), "flags": entry(0, odd)}
    (tmp_path / "a").write_bytes(safetensors_bytes(header, bytes(odd) + X.tobytes()))
    x = lz.read_bundle("safetensors", tmp_path / "a")[0]["x"]
    assert x.address % 8 == 0
    assert_same(x.numpy(), X)


@pytest.fixture
def turkish(tmp_path, monkeypatch):
    """A locale with a decimal comma, in which the capital of i is not I."""
    subprocess.run(["localedef", "-i", "tr_TR", "-f", "ISO-8859-9", tmp_path / "comma"], check=True)
    monkeypatch.setenv("LOCPATH", str(tmp_path))
    usual = locale.setlocale(locale.LC_ALL)
    yield "comma"
    locale.setlocale(locale.LC_ALL, usual)


def test_a_decimal_comma_changes_nothing(lz, turkish, tmp_path):
    def printed(text):
        program = lz.make("program_parse", None, text, ctypes.c_size_t(len(text)))
        result = lz.make("program_format", program)
        lz.c.lz_program_free(program)
        contents = ctypes.string_at(result)
        lz.c.lz_text_free(result)
        return contents

    def outputs():
        assert_same(package.parse(SCALE)(X), SCALED)
        with pytest.raises(Exception, match="0.5 within 0.01") as failed_check:
            package.parse(SCALE.replace("= 0.5", "= 0.01"))(X)
        lz.write_bundle("safetensors", tmp_path / "a", {"I": X}, {"rate": "0.5"})
        lz.call("npy_write", bytes(tmp_path / "b"), lz.wrap(X))
        return [
            str(failed_check.value),
            *(printed(sample.read_bytes()) for sample in SAMPLES),
            *(str(lz.wrap(x)) for x in (X, X[0], X * 1j, X.astype("f2"))),
            *((tmp_path / name).read_bytes() for name in "ab"),
            str(lz.read_bundle("safetensors", tmp_path / "a")[0]["I"]),
            str(lz.read_npy(tmp_path / "b")),
        ]

    usual = outputs()
    locale.setlocale(locale.LC_ALL, turkish)
    assert locale.localeconv()["decimal_point"] == ","
    assert outputs() == usual
