"""How near examples/gpt2 comes to the rate at which its weights can be read. Run `make gpt2` first."""

import argparse
import math
import re
import subprocess
from pathlib import Path
from statistics import median

from floors import Machine
from safetensors import safe_open


def bytes_per_token(model: Path) -> int:
    """All the weights, but for the masks and the positions."""
    with safe_open(model / "model.safetensors", "numpy") as file:
        names = [name for name in file.keys() if not re.search(r"\.attn\.(masked_)?bias|wpe", name)]
        return sum(4 * math.prod(file.get_slice(name).get_shape()) for name in names)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=Path("build"))
    parser.add_argument("--model", type=Path, default=Path("models/distilgpt2"))
    options = parser.parse_args()
    machine, size = Machine(options.build.resolve()), bytes_per_token(options.model)
    words = [options.build / "examples/gpt2", "--model", options.model, "--prompt", "The meaning of life is"]

    rounds = []
    for _ in range(11):
        report = subprocess.run(words, capture_output=True, text=True, check=True).stderr
        each, share = (float(re.findall(pattern, report)[0]) for pattern in (r"(\S+) ms each", r"(\S+)% of"))
        rounds.append([each, share, *(100 * size / (each / 1e3) / rate for rate in machine.rates(size))])
    each, share, of_best, of_average = map(median, zip(*rounds, strict=True))
    print(f"{each:.1f} ms a token, reading {size / 1e6:.0f} MB; {share:.1f}% is recording and compiling")
    print(
        f"{of_average:.0f}% of a plain loop's average rate over as many bytes, and {of_best:.0f}% of its best"
    )


if __name__ == "__main__":
    main()
