"""How well examples/train scales over MPI ranks, with one thread and the same batch on each."""

import argparse
import csv
import os
import statistics
import subprocess
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]


def step_ms(command: list[str], steps: int) -> float:
    """The median step of one run."""
    with tempfile.NamedTemporaryFile("r") as log:
        words = [*command, f"--steps={steps}", "--sample=0", f"--log={log.name}"]
        done = subprocess.run(words, capture_output=True, text=True, stdin=subprocess.DEVNULL)
        if done.returncode:
            raise SystemExit(done.stderr)
        return statistics.median(float(row["ms"]) for row in csv.DictReader(log))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other options go to the example.")
    parser.add_argument("--build", type=Path, default=ROOT / "build")
    parser.add_argument("--ranks", type=int, default=2)
    parser.add_argument("--steps", type=int, default=100)
    parser.add_argument("--rounds", type=int, default=3, help="the two take turns, and the best counts")
    options, flags = parser.parse_known_args()
    os.environ["LAZULI_THREADS"] = "1"
    # Open MPI counts cores and not their hardware threads, and is wary of running as root.
    os.environ.setdefault("OMPI_MCA_hwloc_base_use_hwthreads_as_cpus", "1")
    os.environ.setdefault("OMPI_ALLOW_RUN_AS_ROOT", "1")
    os.environ.setdefault("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1")

    train = [str(options.build / "examples/train"), *flags]
    commands = [train, ["mpirun", "-n", str(options.ranks), *train]]
    rounds = [[step_ms(command, options.steps) for command in commands] for _ in range(options.rounds)]
    alone, together = map(min, zip(*rounds, strict=True))
    print(f"1 process  {alone:7.2f} ms a step")
    print(f"{options.ranks} ranks    {together:7.2f} ms a step, for {options.ranks} times the passages")
    print(f"scaling efficiency {alone / together:.1%}")


if __name__ == "__main__":
    main()
