"""The listings in docs/architecture.md are what the command prints."""

import re
from pathlib import Path


def test_the_listings_are_current(lazuli):
    page = (Path(__file__).parents[2] / "docs/architecture.md").read_text()
    _, program, optimized, kernels, _ = re.findall(r"```\w+\n(.*?)```", page, re.DOTALL)
    for stage, listing in ("optimized", optimized), ("kernels", kernels):
        assert lazuli("show", "-", "--stage", stage, input=program).stdout == listing
