"""How time and memory grow when a program is ten times larger. It needs GNU time."""

import argparse
import json
import subprocess
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path
from statistics import median

T, W = "tensor<8x32xf32>", "tensor<32x32xf32>"


def function(arguments: Iterable[str], lines: Iterable[str], results: dict[str, str]) -> str:
    types = ", ".join(results.values())
    head = f"func.func @main({', '.join(arguments)}) -> ({types}) {{"
    return "\n".join([head, *lines, f"return {', '.join(results)} : {types}", "}"])


def repeated(step: str, n: int, type: str = T) -> str:
    """In the step, %in and %out are the state, and other names end with _."""
    lines = (step.replace("%in", f"%x{i}").replace("%out", f"%x{i + 1}") for i in range(n))
    renamed = (line.replace("_ ", f"_{i} ").replace("_,", f"_{i},") for i, line in enumerate(lines))
    return function([f"%x0: {type}", f"%w: {W}"], renamed, {f"%x{n}": type})


def product(x: str) -> str:
    return f"stablehlo.dot_general {x}, %w, contracting_dims = [1] x [0] : ({T}, {W}) -> {T}"


def chain(n: int) -> str:
    return repeated(f"%a_ = stablehlo.multiply %in, %x0 : {T}\n%out = stablehlo.add %a_, %in : {T}", 5 * n)


def recurrence(n: int) -> str:
    return repeated(f"%a_ = {product('%in')}\n%out = stablehlo.tanh %a_ : {T}", n)


def stencils(n: int) -> str:
    inner, zero = "tensor<6x32xf32>", "tensor<f32>"
    step = f"""%a_ = stablehlo.slice %in [0:6, 0:32] : ({T}) -> {inner}
        %b_ = stablehlo.slice %in [2:8, 0:32] : ({T}) -> {inner}
        %c_ = stablehlo.add %a_, %b_ : {inner}
        %z_ = stablehlo.constant dense<0.0> : {zero}
        %out = stablehlo.pad %c_, %z_, low = [1, 0], high = [1, 0], interior = [0, 0]
            : ({inner}, {zero}) -> {T}"""
    return repeated(step, n)


def updates(n: int) -> str:
    row, index = "tensor<1x32xf32>", "tensor<i32>"
    step = f"""%i_ = stablehlo.constant dense<3> : {index}
        %a_ = stablehlo.slice %in [5:6, 0:32] : ({T}) -> {row}
        %out = stablehlo.dynamic_update_slice %in, %a_, %i_, %i_ : ({T}, {row}, {index}, {index}) -> {T}"""
    return repeated(step, n)


def arguments(n: int) -> str:
    lines = (f"%s{i + 1} = stablehlo.add %s{i}, %a{i} : {T}" for i in range(n))
    return function([f"%s0: {T}", *(f"%a{i}: {T}" for i in range(n))], lines, {f"%s{n}": T})


def results(n: int) -> str:
    lines = (f"%x{i + 1} = stablehlo.add %x{i}, %x0 : {T}" for i in range(n))
    return function([f"%x0: {T}"], lines, {f"%x{i + 1}": T for i in range(n)})


def concatenation(n: int) -> str:
    whole = f"tensor<{8 * n}x32xf32>"
    lines = [f"%x{i + 1} = {product(f'%x{i}')}" for i in range(n)]
    names = ", ".join(f"%x{i + 1}" for i in range(n))
    lines.append(f"%y = stablehlo.concatenate {names}, dim = 0 : ({', '.join([T] * n)}) -> {whole}")
    return function([f"%x0: {T}", f"%w: {W}"], lines, {"%y": whole})


def kernels(n: int) -> str:
    """Each has a constant of its own."""
    lines = []
    for i in range(n):
        lines += [f"%c{i} = stablehlo.constant dense<{i}.5> : {T}", f"%p{i} = {product(f'%x{i}')}"]
        lines += [f"%x{i + 1} = stablehlo.minimum %p{i}, %c{i} : {T}"]
    return function([f"%x0: {T}", f"%w: {W}"], lines, {f"%x{n}": T})


def kept_for_later(n: int) -> str:
    """As for a gradient, every other value of a recurrence is used again, in reverse."""
    lines = [f"%x{i + 1} = {product(f'%x{i}')}" for i in range(n)]
    lines += [f"%y{n} = stablehlo.negate %x{n} : {T}"]
    for i in [*range(n - 1, 0, -2), *range(n - 2, -1, -2)]:
        previous = lines[-1].split()[0]
        lines += [f"%p{i} = {product(previous)}", f"%y{i} = stablehlo.add %p{i}, %x{i} : {T}"]
    return function([f"%x0: {T}", f"%w: {W}"], lines, {lines[-1].split()[0]: T})


def loop_state(n: int) -> str:
    """Each of a loop's values becomes the next."""
    index, types = "tensor<i32>", ", ".join([T] * n)
    state = ", ".join(f"%s{i} = %a{i}" for i in range(n))
    moved = ", ".join(f"%s{(i + 1) % n}" for i in range(n))
    loop = f"""%y:{n + 1} = stablehlo.while(%i = %n, {state}) : {index}, {types}
        cond {{
          %more = stablehlo.compare LT, %i, %m : ({index}, {index}) -> tensor<i1>
          stablehlo.return %more : tensor<i1>
        }} do {{
          %one = stablehlo.constant dense<1> : {index}
          %j = stablehlo.add %i, %one : {index}
          stablehlo.return %j, {moved} : {index}, {types}
        }}"""
    ends = [f"%n = stablehlo.constant dense<0> : {index}", f"%m = stablehlo.constant dense<9> : {index}"]
    return function((f"%a{i}: {T}" for i in range(n)), [*ends, loop], {f"%y#{i + 1}": T for i in range(n)})


def constant(n: int) -> str:
    type = f"tensor<{1250 * n}xf32>"
    value = f'%c = stablehlo.constant dense<"0x{"0000803F000000C0" * (625 * n)}"> : {type}'
    return function([f"%x: {type}"], [value, f"%y = stablehlo.add %x, %c : {type}"], {"%y": type})


KINDS: list[Callable[[int], str]] = [chain, recurrence, stencils, updates, arguments, results]
KINDS += [concatenation, kernels, kept_for_later, loop_state, constant]


def run_once(command: Path, file: Path) -> list[float]:
    """The time from text to results, that of a warm call, and the process's peak memory."""
    words = ["time", "-f%M", str(command), "bench", str(file), "--json", "--seconds=0", "--threads=1"]
    done = subprocess.run(words, capture_output=True, text=True, check=True)
    report = json.loads(done.stdout)
    return [
        report["compile_ms"] + report["first_call_ms"],
        report["run_ms"],
        int(done.stderr.split()[-1]) / 1e3,
    ]


def measure(command: Path, kind: Callable[[int], str]) -> list[str]:
    """Each figure of the larger program, and its growth. The two take turns, and these are medians."""
    with tempfile.TemporaryDirectory() as folder:
        files = {n: Path(folder, f"{n}.mlir") for n in (1000, 10000)}
        for n, file in files.items():
            file.write_text(kind(n))
        rounds = [[run_once(command, file) for file in files.values()] for _ in range(9)]
    figures = (median(large[i] for _, large in rounds) for i in range(3))
    growths = (median(large[i] / small[i] for small, large in rounds) for i in range(3))
    return [f"{figure:.0f} | {growth:.1f}" for figure, growth in zip(figures, growths, strict=True)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=Path("build"))
    parser.add_argument("names", nargs="*", help="kinds of program (default: all)")
    options = parser.parse_args()
    print("| Size 10,000 | Compile and run, ms | Growth | Warm call, ms | Growth | Memory, MB | Growth |")
    print("| --- |" + " ---: |" * 6)
    for kind in KINDS:
        if kind.__name__ in options.names or not options.names:
            print(f"| {kind.__name__} | {' | '.join(measure(options.build / 'lazuli', kind))} |", flush=True)


if __name__ == "__main__":
    main()
