"""Runs the lazuli command that is installed beside the library."""

import os
import sys
from pathlib import Path
from typing import NoReturn


def main() -> NoReturn:
    os.execv(Path(__file__).parent / "bin" / "lazuli", ["lazuli", *sys.argv[1:]])


if __name__ == "__main__":
    main()
