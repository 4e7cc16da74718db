"""Each program in docs/tutorial.md compiles without warnings, and prints what the page says."""

import os
import re
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
PAGE = (ROOT / "docs/tutorial.md").read_text()
PROGRAMS = re.findall(r"^## (\w+)\n[^#]*?^```c\n(.*?)^```\n\n```text\n(.*?)^```", PAGE, re.M | re.S)


def test_no_program_is_left_out():
    assert len(PROGRAMS) == PAGE.count("```c\n") == 6


@pytest.mark.parametrize(("title", "source", "output"), PROGRAMS, ids=[title for title, *_ in PROGRAMS])
def test_a_program(build, tmp_path, title, source, output):
    (tmp_path / f"{title}.c").write_text(source, "utf-8")
    warnings = ["-std=c11", "-pedantic", "-Wall", "-Wextra", "-Werror"]
    library = [f"-I{ROOT}/include", f"-L{build}", "-llazuli", f"-Wl,-rpath,{build}"]
    compiler = os.environ.get("CC", "cc")
    subprocess.run([compiler, f"{title}.c", *warnings, *library, "-o", title], cwd=tmp_path, check=True)
    assert subprocess.check_output([tmp_path / title], cwd=tmp_path, text=True) == output
