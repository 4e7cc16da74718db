"""The ops that are other ops in disguise, and the elementwise ones on every element type."""

from fractions import Fraction

import jax
import ml_dtypes
import numpy as np
import pytest
from programs import assert_near, one_op, random_array, type_of

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def apply_all(run_text, element, names, x, y):
    """Each op on x and y, which are converted to that type and, afterwards, back."""
    wide, narrow = type_of(x), f"tensor<{x.size}x{element}>"
    lines = [f"%{v} = stablehlo.convert %wide_{v} : ({wide}) -> {narrow}" for v in "xy"]
    for i, (name, arity) in enumerate(names):
        operands, types = ", ".join(["%x", "%y"][:arity]), ", ".join([narrow] * arity)
        lines += [f'%n{i} = "{name}"({operands}) : ({types}) -> {narrow}']
        lines += [f"%r{i} = stablehlo.convert %n{i} : ({narrow}) -> {wide}"]
    results = ", ".join([wide] * len(names))
    lines += [f"return {', '.join(f'%r{i}' for i in range(len(names)))} : {results}"]
    body = "\n".join(lines)
    return run_text(f"func.func @main(%wide_x: {wide}, %wide_y: {wide}) -> ({results}) {{ {body} }}", x, y)


def integer_meanings(bits, signed):
    mask = (1 << bits) - 1

    def quotient(x, y):
        return abs(x) // abs(y) * (1 if (x < 0) == (y < 0) else -1) if y else -1

    def power(x, y):
        return pow(x, y, 1 << bits) if y >= 0 else x ** (y % 2) if abs(x) == 1 else 0

    meanings = {
        "stablehlo.add": lambda x, y: x + y,
        "stablehlo.subtract": lambda x, y: x - y,
        "stablehlo.multiply": lambda x, y: x * y,
        "stablehlo.divide": quotient,
        "stablehlo.remainder": lambda x, y: x - y * quotient(x, y),
        "stablehlo.power": power,
        "stablehlo.maximum": lambda x, y: max(x, y),
        "stablehlo.minimum": lambda x, y: min(x, y),
        "stablehlo.xor": lambda x, y: x ^ y,
        "stablehlo.shift_left": lambda x, y: x << min(y & mask, bits),
        "stablehlo.shift_right_logical": lambda x, y: (x & mask) >> min(y & mask, bits),
        "stablehlo.shift_right_arithmetic": lambda x, y: wrapped(x, bits, True) >> min(y & mask, bits),
        "stablehlo.not": lambda x: ~x,
        "stablehlo.negate": lambda x: -x,
        "stablehlo.popcnt": lambda x: (x & mask).bit_count(),
        "stablehlo.count_leading_zeros": lambda x: bits - (x & mask).bit_length(),
        "chlo.mulhi": lambda x, y: x * y >> bits,
        "chlo.square": lambda x: x * x,
    }
    if signed:
        meanings |= {"stablehlo.abs": lambda x: abs(x), "stablehlo.sign": lambda x: (x > 0) - (x < 0)}
    return meanings


def wrapped(x, bits, signed):
    half = signed << bits - 1
    return (x + half) % (1 << bits) - half


@pytest.mark.parametrize("signed", [True, False])
@pytest.mark.parametrize("bits", [2, 4, 8, 16, 32, 64])
def test_integer_ops_on_every_type(run_text, rng, bits, signed):
    some = [*range(-4, 5), bits - 1, bits, 1 << bits - 1, (1 << bits - 1) - 1, *rng.integers(0, 1 << 63, 9)]
    some = sorted({wrapped(int(x), bits, signed) for x in some})
    x, y = (a.ravel() for a in np.meshgrid(*[np.array(some, "i8" if signed else "u8")] * 2))
    meanings = integer_meanings(bits, signed)
    names = [(name, meaning.__code__.co_argcount) for name, meaning in meanings.items()]
    results = apply_all(run_text, f"{'i' if signed else 'ui'}{bits}", names, x, y)
    for (name, arity), got in zip(names, results, strict=True):
        want = map(meanings[name], *[x.tolist(), y.tolist()][:arity])
        assert got.tolist() == [wrapped(value, bits, signed) for value in want], name


NARROW_FLOATS = {"f16": np.float16, "bf16": ml_dtypes.bfloat16}
for spelling in "4E2M1FN 6E2M3FN 6E3M2FN 8E3M4 8E4M3 8E4M3FN 8E4M3FNUZ 8E4M3B11FNUZ 8E5M2 8E5M2FNUZ".split():
    NARROW_FLOATS[f"f{spelling}"] = getattr(ml_dtypes, f"float{spelling[0]}_{spelling[1:].lower()}")
NARROW_FLOATS["f8E8M0FNU"] = ml_dtypes.float8_e8m0fnu
EXACT_FLOAT_OPS = {
    "stablehlo.add": np.add,
    "stablehlo.subtract": np.subtract,
    "stablehlo.multiply": np.multiply,
    "stablehlo.divide": np.divide,
    "stablehlo.remainder": np.fmod,
    "stablehlo.maximum": np.maximum,
    "stablehlo.minimum": np.minimum,
    "stablehlo.abs": np.abs,
    "stablehlo.negate": np.negative,
    "stablehlo.sign": np.sign,
    "stablehlo.sqrt": np.sqrt,
    "stablehlo.floor": np.floor,
    "stablehlo.ceil": np.ceil,
    "stablehlo.round_nearest_even": np.rint,
    "chlo.square": np.square,
}


@pytest.mark.parametrize("element", NARROW_FLOATS)
def test_narrow_floats_round_each_result_once(run_text, rng, element):
    dtype = np.dtype(NARROW_FLOATS[element])
    info = ml_dtypes.finfo(dtype)
    codes = rng.integers(0, 1 << info.bits, (2, 3000)).astype(f"u{dtype.itemsize}")
    x, y = codes.view(dtype).astype(np.float32)
    names = [(name, function.nin) for name, function in EXACT_FLOAT_OPS.items()] + [("chlo.next_after", 2)]
    *results, neighbours = apply_all(run_text, element, names, x, y)
    for (name, function), got in zip(EXACT_FLOAT_OPS.items(), results, strict=True):
        exact = function(*[x, y][: function.nin])
        defined = ~np.isnan(exact) | (info.bits >= 8)  # the smaller types have no NaN
        defined &= (exact >= info.tiny * 2) | (element != "f8E8M0FNU")  # which has no zero to round to
        np.testing.assert_array_equal(got[defined], exact.astype(dtype).astype("f4")[defined], name)

    ladder = np.unique(np.arange(1 << info.bits).astype(codes.dtype).view(dtype).astype("f4"))
    moves = (x < y) | (x > y)
    want = ladder[np.searchsorted(ladder, x[moves]) + np.where(x < y, 1, -1)[moves]]
    np.testing.assert_array_equal(neighbours[moves], want)
    np.testing.assert_array_equal(neighbours[~moves], np.where(x == y, y, np.nan)[~moves])


def convert_through(run_text, x, element, wide):
    """x converted to that element type, and then to a wide NumPy type that holds it exactly."""
    given, middle, made = type_of(x), f"tensor<{x.size}x{element}>", type_of(np.empty(x.shape, wide))
    text = f"""func.func @main(%x: {given}) -> {made} {{
      %y = stablehlo.convert %x : ({given}) -> {middle}
      %z = stablehlo.convert %y : ({middle}) -> {made}
      return %z : {made} }}"""
    return run_text(text, x)[0].tolist()


@pytest.mark.parametrize("element", [name for name in NARROW_FLOATS if name != "f8E8M0FNU"])
def test_f32_is_rounded_on_either_side_of_every_tie(run_text, element):
    x = ((np.arange(1 << 16, dtype="u4") << 16)[:, None] + np.array([0, 1, 0xFFFF], "u4")).view("f4").ravel()
    got = np.array(convert_through(run_text, x, element, "f4"), "f4")
    want = x.astype(NARROW_FLOATS[element]).astype("f4")
    np.testing.assert_array_equal(got, want)
    np.testing.assert_array_equal(np.signbit(got[want == 0]), np.signbit(want[want == 0]))


@pytest.mark.parametrize("signed", [True, False])
@pytest.mark.parametrize("bits", [4, 8, 16, 32, 64])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_a_float_is_truncated_and_saturated(run_text, dtype, bits, signed):
    x = np.add.outer(np.outer(2.0 ** np.arange(66), [-1, 1, 1.5]), [-1, -0.5, 0, 0.5]).astype(dtype)
    x = np.ravel([np.nextafter(x, -np.inf), x, np.nextafter(x, np.inf)])
    least = -(signed << bits - 1)
    want = [min(max(int(value), least), least + (1 << bits) - 1) for value in x]
    assert convert_through(run_text, x, f"{'i' if signed else 'ui'}{bits}", "i8" if signed else "u8") == want


@pytest.mark.parametrize("element, digits", [("bf16", 8), ("f32", 24), ("f64", 53)])
@pytest.mark.parametrize("dtype", ["i4", "u4", "i8", "u8"])
def test_an_integer_is_rounded_once(run_text, dtype, element, digits):
    def rounded(n):
        unit = 1 << max(n.bit_length() - digits, 0)
        return round(Fraction(n, unit)) * unit

    ties = [
        sign * ((1 << digits) + odd) << shift for sign in (-1, 1) for odd in (1, 3) for shift in range(64)
    ]
    limits = np.iinfo(dtype)
    x = [n for tie in [0, *ties] for n in (tie - 1, tie, tie + 1) if limits.min <= n <= limits.max]
    assert convert_through(run_text, np.array(x, dtype), element, "f8") == list(map(rounded, x))


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
def test_neighbours_and_infinities(run_text, dtype):
    info = np.finfo(dtype)
    ends = np.array([0, info.smallest_subnormal, 1, info.max, np.inf, np.nan], dtype)
    x, y = (a.ravel() for a in np.meshgrid(*[np.append(ends, -ends)] * 2))
    (got,) = run_text(one_op("chlo.next_after", [x, y], [x]), x, y)
    np.testing.assert_array_equal(got, np.nextafter(x, y))
    for name, test in [("inf", np.isinf), ("pos_inf", np.isposinf), ("neg_inf", np.isneginf)]:
        np.testing.assert_array_equal(run_text(one_op(f"chlo.is_{name}", [x], [test(x)]), x)[0], test(x))


def test_a_nan_needs_a_bit_of_mantissa(run_text):
    x = np.array([np.nan, 1.75], np.float32)
    for bits, want in [(0, [np.inf, 2]), (2, [np.nan, 1.75])]:
        attributes = f"exponent_bits = 5 : i32, mantissa_bits = {bits} : i32"
        np.testing.assert_equal(
            run_text(one_op("stablehlo.reduce_precision", [x], [x], attributes), x)[0], want
        )


def test_a_short_running_sum_rounds_as_numpy_does(run_jax, rng):
    x = random_array(rng, (8, 9), "f4")
    np.testing.assert_array_equal(run_jax(lambda x: jax.lax.cumsum(x, 0), x), np.cumsum(x, 0))


A = np.arange(24, dtype=np.float32).reshape(2, 3, 4)
PLACES = np.array([[3, 0], [1, 1]], np.int32)
GROUP = "replica_groups = dense<0> : tensor<1x1xi64>"
SUM = """({^bb0(%a: tensor<f32>, %b: tensor<f32>):
    %c = stablehlo.add %a, %b : tensor<f32>
    stablehlo.return %c : tensor<f32>})"""
NEXT_POWER = """({^bb0(%n: tensor<i32>):
    %one = stablehlo.constant dense<1> : tensor<i32>
    %power = stablehlo.while(%p = %one) : tensor<i32> cond {
      %small = stablehlo.compare LE, %p, %n : (tensor<i32>, tensor<i32>) -> tensor<i1>
      stablehlo.return %small : tensor<i1>
    } do {
      %twice = stablehlo.add %p, %p : tensor<i32>
      stablehlo.return %twice : tensor<i32>
    }
    stablehlo.return %power : tensor<i32>})"""
SUFFIX_SUMS = """({^bb0(%x: tensor<2x4xf32>, %sum: tensor<2x4xf32>):
    %next = stablehlo.add %x, %sum : tensor<2x4xf32>
    stablehlo.return %sum, %next : tensor<2x4xf32>, tensor<2x4xf32>})"""

# op, operands, results, attributes, regions
ONE_OP = [
    ("stablehlo.broadcast", [A], [np.stack([A] * 5)], "broadcast_sizes = array<i64: 5>"),
    ("stablehlo.dot", [A[0], A[1].T], [A[0] @ A[1].T]),
    ("stablehlo.dot", [A[0, 0], A[1, 1]], [A[0, 0] @ A[1, 1]]),
    *(
        ("stablehlo.einsum", [A, y], [np.einsum(config, A, y)], f'einsum_config = "{config}"')
        for config, y in [("bij,bkj->kbi", A), ("abc,cd->db", A[0].T), ("abc,bb->c", A[0, :, :3])]
    ),
    ("stablehlo.unary_einsum", [A], [A.sum(1).T], 'einsum_config = "abc->ca"'),
    ("stablehlo.torch_index_select", [A, PLACES], [A[..., PLACES]], "dim = 2 : i64, batch_dims = 0 : i64"),
    (
        "stablehlo.torch_index_select",
        [A, PLACES],
        [np.stack([A[0][:, PLACES[0]], A[1][:, PLACES[1]]])],
        "dim = -1 : i64, batch_dims = 1 : i64",
    ),
    (
        "stablehlo.map",
        [PLACES],
        [np.array([[4, 1], [2, 2]], "i4")],
        "dimensions = array<i64: 0, 1>",
        NEXT_POWER,
    ),
    ("stablehlo.replica_id", [], [np.uint32(0)]),
    ("stablehlo.partition_id", [], [np.uint32(0)]),
    ("stablehlo.all_reduce", [A, -A], [A, -A], GROUP, SUM),
    ("stablehlo.reduce_scatter", [A], [A], f"{GROUP}, scatter_dimension = 1 : i64", SUM),
    ("stablehlo.all_gather", [A], [A], f"{GROUP}, all_gather_dim = 0 : i64"),
    ("stablehlo.collective_broadcast", [A], [A], GROUP),
    ("stablehlo.collective_permute", [A], [A], "source_target_pairs = dense<0> : tensor<1x2xi64>"),
    ("stablehlo.collective_permute", [A], [0 * A], "source_target_pairs = dense<> : tensor<0x2xi64>"),
    ("chlo.constant_like", [A], [np.full(A.shape, 7, "i4")], "value = 7 : i32"),
    ("chlo.broadcast_subtract", [A[:, :1], A[0]], [A[:, :1] - A[0]]),
    ("chlo.broadcast_add", [A[:, 0, 0], A], [A[:, :1, :1] + A], "broadcast_dimensions = array<i64: 0>"),
    ("chlo.broadcast_complex", [A, A[0, 0]], [A + 1j * A[0, 0]]),
    ("chlo.broadcast_select", [A[0] > 4, A, A[1, 1]], [np.where(A[0] > 4, A, A[1, 1])]),
    (
        "chlo.broadcast_compare",
        [A, A[1, 0]],
        [A < A[1, 0]],
        "comparison_direction = #chlo<comparison_direction LT>",
    ),
    (
        "chlo.scan",
        [A, A[:, 0]],
        [A[:, ::-1].cumsum(1)[:, ::-1] - A + A[:, :1], A.sum(1) + A[:, 0]],
        "dimension = 1 : i64, is_reverse = true, operandSegmentSizes = array<i32: 1, 1>",
        SUFFIX_SUMS,
    ),
]


@pytest.mark.parametrize("case", ONE_OP, ids=lambda case: case[0])
def test_one_op(run_text, case):
    for got, want in zip(run_text(one_op(*case), *case[1]), case[2], strict=True):
        np.testing.assert_array_equal(got, want, strict=True)


def test_other_processes_are_refused(lazuli, tmp_path):
    text = one_op("stablehlo.all_reduce", [A], [A], "replica_groups = dense<[[0, 1]]> : tensor<1x2xi64>", SUM)
    (tmp_path / "p.mlir").write_text(text)
    refusal = lazuli("show", tmp_path / "p.mlir", "--stage", "optimized", status=1).stderr
    assert "stablehlo.all_reduce: it names replica 1, but the job has only 1" in refusal


def test_sizes_may_be_operands_and_a_slice_may_be_asynchronous(run_text):
    (got,) = run_text(
        """
        !pair = tensor<2xi64>
        !any = tensor<?x?xf32>
        !future = !stablehlo.future<tensor<1x3x4xf32>>
        func.func @main(%x: tensor<2x3x4xf32>) -> !any {
          %started = "stablehlo.async_start"(%x) ({^bb0(%y: tensor<2x3x4xf32>):
            %part = stablehlo.slice %y [1:2, 0:3, 0:4] : (tensor<2x3x4xf32>) -> tensor<1x3x4xf32>
            stablehlo.return %part : tensor<1x3x4xf32>
          }) : (tensor<2x3x4xf32>) -> !future
          %done = "stablehlo.async_done"(%started) : (!future) -> tensor<1x3x4xf32>
          %shape = stablehlo.constant dense<[2, 6]> : !pair
          %ones = stablehlo.constant dense<1> : !pair
          %steps = stablehlo.constant dense<[1, 2]> : !pair
          %zero = stablehlo.constant dense<0.0> : tensor<f32>
          %0 = stablehlo.dynamic_reshape %done, %shape : (tensor<1x3x4xf32>, !pair) -> !any
          %1 = stablehlo.real_dynamic_slice %0, %ones, %shape, %steps : (!any, !pair, !pair, !pair) -> !any
          %2 = stablehlo.dynamic_pad %1, %zero, %ones, %steps, %ones
              : (!any, tensor<f32>, !pair, !pair, !pair) -> !any
          %size = stablehlo.constant dense<[3, 8]> : !pair
          %3 = stablehlo.dynamic_iota %size, dim = 0 : (!pair) -> !any
          %4 = stablehlo.add %2, %3 : !any
          return %4 : !any
        }""",
        A,
    )
    np.testing.assert_array_equal(got, [[0] * 8, [1, 20, 1, 22, 1, 24, 1, 1], [2] * 8])


@pytest.mark.parametrize(
    ("x", "y", "sizes", "axes", "ragged", "groups"),
    [
        ((9, 5), (3, 5, 4), [4, 0, 3], (([1], [1]), ([], [])), 0, [0]),
        ((2, 9, 5), (3, 2, 5, 4), [[4, 2, 3], [1, 8, 0]], (([2], [2]), ([0], [1])), 1, [0]),
        ((6, 9), (9, 4), [4, 0, 3], (([1], [0]), ([], [])), 1, []),
        ((2, 6, 9), (2, 9, 4), [[4, 5], [1, 8]], (([2], [1]), ([0], [0])), 2, []),
        ((4, 6, 9), (4, 9, 2), [1, 3], (([2], [1]), ([0], [0])), 0, []),
    ],
)
def test_ragged_dot_agrees_with_jax(run_text, rng, x, y, sizes, axes, ragged, groups):
    operands = [random_array(rng, x, "f4"), random_array(rng, y, "f4"), np.array(sizes, np.int32)]
    numbers = jax.lax.RaggedDotDimensionNumbers(axes, [ragged], groups)
    want = np.asarray(jax.lax.ragged_dot_general(*operands, numbers))
    attributes = f"""ragged_dot_dimension_numbers = #chlo.ragged_dot<
        lhs_batching_dimensions = {axes[1][0]}, rhs_batching_dimensions = {axes[1][1]},
        lhs_contracting_dimensions = {axes[0][0]}, rhs_contracting_dimensions = {axes[0][1]},
        lhs_ragged_dimensions = [{ragged}], rhs_group_dimensions = {groups}>"""
    assert_near(run_text(one_op("chlo.ragged_dot", operands, [want], attributes), *operands)[0], want)


def test_the_group_sizes_of_a_ragged_dot_are_verified(lazuli, tmp_path):
    attributes = """ragged_dot_dimension_numbers = #chlo.ragged_dot<lhs_contracting_dimensions = [2],
        rhs_contracting_dimensions = [2], lhs_ragged_dimensions = [1], rhs_group_dimensions = [0]>"""
    text = one_op("chlo.ragged_dot", [A, A, np.ones((3, 2), "i4")], [A[..., :3]], attributes)
    (tmp_path / "p.mlir").write_text(text)
    assert "have the sizes [2, 2], but is i32[3,2]" in lazuli("verify", tmp_path / "p.mlir", status=1).stderr


def test_a_reducer_may_branch(run_jax, rng):
    def largest(x):
        def choose(a, b):
            return jax.lax.switch(3 * (a > b).astype(int), [lambda: b, lambda: a + b, lambda: a])

        return jax.lax.reduce(x, -9, choose, (1,))

    x = rng.integers(-9, 9, (4, 20), np.int32)
    np.testing.assert_array_equal(run_jax(largest, x), x.max(1))


@pytest.mark.parametrize("reverse", [False, True])
def test_a_cumulative_window_keeps_the_order_of_its_elements(run_jax, show_jax, rng, reverse):
    def last_nonzero(x):
        padding = [(0, 39) if reverse else (39, 0)]
        return jax.lax.reduce_window(x, 0, lambda a, b: jax.lax.select(b == 0, a, b), [40], [1], padding)

    x = rng.integers(0, 9, 40, np.int32)
    windows = [x[i:] if reverse else x[: i + 1] for i in range(40)]
    assert "lazuli.scan" in show_jax("optimized", last_nonzero, x)
    assert run_jax(last_nonzero, x).tolist() == [[0, *window[window != 0]][-1] for window in windows]


@pytest.mark.parametrize("shape", [(100,), (40009,), (4099, 16)])
def test_a_sum_of_negative_zeros_is_one(run_text, shape):
    x, zero = np.full(shape, -0.0, "f4"), np.float32(-0.0)
    text = one_op("stablehlo.reduce", [x, zero], [x[0]], "dimensions = array<i64: 0>", SUM)
    assert np.signbit(run_text(text, x, zero)[0]).all()
