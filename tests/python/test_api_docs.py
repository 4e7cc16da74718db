"""docs/api.md and docs/coming-from.md against the public headers."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
HEADERS = {path.name: path.read_text() for path in sorted((ROOT / "include/lazuli").glob("*.h"))}
REFERENCE = (ROOT / "docs/api.md").read_text()
COMING_FROM = (ROOT / "docs/coming-from.md").read_text()


def functions(header):
    """The names of each function's parameters."""
    code = re.sub(r"/\*.*?\*/", "", header, flags=re.S)
    code = re.sub(r"\(\*(\w+)\)\([^)]*\)", r"\1", code)  # a pointer to a function
    found = re.findall(r"^(?:LZ_API|static inline) [^(;]*?(lz_\w+)\(([^)]*)\)", code, re.M)
    return {
        name: [word for word in re.findall(r"(\w+)(?:\[\w*\])?\s*(?:,|$)", parameters) if word != "void"]
        for name, parameters in found
    }


FUNCTIONS = {name: names for header in HEADERS.values() for name, names in functions(header).items()}


def section(page, title):
    return "".join(part for part in page.split("\n## ") if part.startswith(title))


@pytest.mark.parametrize("header", HEADERS)
def test_the_reference_has_every_function_in_the_section_of_its_header(header):
    named = set(re.findall(r"`(lz_\w+)", section(REFERENCE, header)))
    assert sorted(set(functions(HEADERS[header])) - named) == []


def test_the_reference_has_the_parameters_of_the_headers():
    first_cells = "".join(re.findall(r"^\|([^|]*)\|", REFERENCE, re.M))
    signatures = re.findall(r"`(lz_\w+)\(([^)]*)\)`", first_cells)
    assert len(set(signatures)) == len(signatures) > 300
    assert [row for row in signatures if re.findall(r"\w+", row[1]) != FUNCTIONS[row[0]]] == []


@pytest.mark.parametrize("page", [REFERENCE, COMING_FROM], ids=["api", "coming-from"])
def test_every_name_is_declared(page):
    declared = set(re.findall(r"\w+", "".join(HEADERS.values())))
    assert sorted(set(re.findall(r"\b(?:lz|LZ)_\w*[^\W_]\b", page)) - declared) == []


@pytest.mark.parametrize(("title", "count"), [("X10", 99), ("Torch's", 24), ("XLA's", 3), ("MLIR-HLO's", 2)])
def test_each_function_of_another_library_has_a_row_that_names_one_of_ours(lz, title, count):
    rows = re.findall(r"^\| `(\w+)` \| `(\w+)` \|", section(COMING_FROM, title), re.M)
    assert len(rows) == len(dict(rows)) == count
    assert [ours for _, ours in rows if ours not in FUNCTIONS or not hasattr(lz.c, ours)] == []
