"""The least time that a program could take here: its arithmetic at the peak rate, or reading its
arguments and writing its results once at the rate measured for that many bytes."""

import math
import subprocess
from pathlib import Path
from typing import Any

import jax
from jax.extend import core

ARITHMETIC = set(
    "abs add add_any and div erf erf_inv exp integer_pow log logistic max min mul neg or rsqrt round"
    " select_n shift_left shift_right_logical sin cos sqrt square sub tanh xor".split()
)


def count_flops(jaxpr: Any) -> float:
    """Two for a multiply-add and one for any other op, twice that in f64. A `while` counts once."""
    total = 0.0
    for equation in jaxpr.eqns:
        name, settings = equation.primitive.name, equation.params
        inner = sum(count_flops(j) for j in core.jaxprs_in_params(settings))
        if name == "dot_general":
            summed = settings["dimension_numbers"][0][0]
            each = 2 * math.prod(equation.invars[0].aval.shape[axis] for axis in summed)
        elif name == "conv_general_dilated":
            kernel = equation.invars[1].aval
            each = 2 * kernel.size // kernel.shape[settings["dimension_numbers"].rhs_spec[0]]
        elif name.startswith(("reduce_", "cum", "arg")):
            each = equation.invars[0].aval.size / max(equation.outvars[0].aval.size, 1)
        else:
            each = name in ARITHMETIC
        if each:
            result = equation.outvars[0].aval
            total += each * result.size * result.dtype.itemsize / 4
        total += inner * (settings["length"] if name == "scan" else 1)
    return total


class Machine:
    def __init__(self, build: Path) -> None:
        self.peak = build / "peak"
        source = Path(__file__).with_name("peak.c")
        subprocess.run(["cc", "-O2", "-march=native", "-fopenmp", source, "-o", self.peak], check=True)
        self.flops = self.rates()[0]

    def rates(self, *size: int) -> list[float]:
        """The best and the average: of FLOPs, or of bytes read from a buffer of that size."""
        return list(map(float, subprocess.check_output([self.peak, *map(str, size)]).split()))

    def bandwidth(self, size: int) -> float:
        return self.rates(size)[0]

    def floor_ms(self, function: Any, arguments: Any) -> float:
        program = jax.make_jaxpr(function)(*arguments)
        size = sum(a.size * a.dtype.itemsize for a in [*program.in_avals, *program.out_avals])
        return 1e3 * max(count_flops(program.jaxpr) / self.flops, size / self.bandwidth(size))
