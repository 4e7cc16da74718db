"""StableHLO in NumPy, op by op as the specification defines it, for the ops of the random programs.

MLIR parses the text. A region is applied to whole arrays at once, so it must be elementwise.
"""

import functools
import itertools
import operator
import re

import ml_dtypes
import numpy as np
import scipy.linalg
from jax.interpreters import mlir
from jaxlib.mlir import ir
from jaxlib.mlir.dialects import stablehlo

BFLOAT16 = np.dtype(ml_dtypes.bfloat16)
NAMES = {"i1": "bool", "bf16": BFLOAT16, "complex<f32>": "c8", "complex<f64>": "c16"}
OPS = {}


def dtype_of(type):
    name = str(type.element_type)
    return np.dtype(NAMES.get(name) or f"{name[0]}{int(name.lstrip('uif')) // 8}")


def is_float(dtype):
    return dtype.kind == "f" or dtype == BFLOAT16


def convert(x, dtype):
    x = np.asarray(x)
    x = x.astype("f4") if x.dtype == BFLOAT16 else x
    if dtype == BFLOAT16:  # ml_dtypes would round twice, through f32
        x = x.astype(np.longdouble)
        exponent = np.maximum(np.frexp(x)[1], -125) - 8
        x = np.ldexp(np.rint(np.ldexp(x, -exponent)), exponent).astype("f4")
    elif dtype.kind in "iu" and x.dtype.kind == "f":
        x = np.nan_to_num(x.astype(np.longdouble)).clip(np.iinfo(dtype).min, np.iinfo(dtype).max)
    return np.asarray(x).astype(dtype)


class Node:
    def __init__(self, operation, scope):
        self.operation, self.scope = operation, scope

    @property
    def shape(self):
        return self.operation.results[0].type.shape

    @property
    def dtype(self):
        return dtype_of(self.operation.results[0].type)

    def __getitem__(self, name):
        return self.operation.attributes[name]

    def ints(self, name, otherwise=None):
        if name not in self.operation.attributes:
            return otherwise
        return (np.array if name == "padding" else list)(self[name])

    def apply(self, region, *arguments):
        block = self.operation.regions[region].blocks[0]
        scope = self.scope | dict(zip(block.arguments, arguments, strict=True))
        *operations, last = (op.operation for op in block.operations)
        for operation in operations:
            node = Node(operation, scope)
            made = OPS[operation.name.split(".")[1]](node, *(scope[x] for x in operation.operands))
            for result, x in zip(operation.results, made if isinstance(made, list) else [made], strict=True):
                scope[result] = x if isinstance(x, tuple) else cast(x, dtype_of(result.type))
        return [scope[x] for x in last.operands]


def cast(x, dtype):
    """Integers wrap, and halves were computed in a wider type."""
    return np.asarray(x) if x.dtype == dtype else convert(x, dtype)


def interpret(text, *arguments):
    with mlir.make_ir_context(), np.errstate(all="ignore"):
        module = ir.Module.parse(text)
        return Node(module.body.operations[0].operation, {}).apply(0, *arguments)


def op(function):
    OPS[function.__name__.rstrip("_")] = function
    return function


def wide(x):
    return x.astype("f4") if is_float(x.dtype) and x.itemsize == 2 else x


# Elementwise


def unsigned(x):
    return x.view(f"u{x.itemsize}")


def order(x):
    """Integers in the total order of the floats."""
    if not is_float(x.dtype):
        return x
    bits = x.view(f"i{x.itemsize}")
    return np.where(bits < 0, bits ^ np.iinfo(bits.dtype).max, bits)


def extreme(better, x, y):
    return np.where((x != x) | (better(order(x), order(y)) & (y == y)), x, y)


def remainder(x, y):
    return np.fmod(x, y) if is_float(x.dtype) else np.where(y == 0, x, np.fmod(x, y))


def divide(x, y):
    return x / y if is_float(x.dtype) else np.where(y == 0, ~np.zeros_like(x), (x - np.fmod(x, y)) // y)


def leading_zeros(x):
    return 8 * x.itemsize - np.frexp(unsigned(x).astype(np.longdouble))[1]


def shift_right_arithmetic(x, n):
    return x.view(f"i{x.itemsize}") >> np.minimum(unsigned(n), 8 * x.itemsize - 1).astype(f"i{x.itemsize}")


ELEMENTWISE = {
    "abs": np.abs,
    "add": np.add,
    "and": np.bitwise_and,
    "ceil": np.ceil,
    "clamp": lambda low, x, high: extreme(np.less, extreme(np.greater, x, low), high),
    "complex": lambda x, y: x + 1j * y,
    "count_leading_zeros": leading_zeros,
    "divide": divide,
    "floor": np.floor,
    "imag": np.imag,
    "is_finite": np.isfinite,
    "maximum": functools.partial(extreme, np.greater),
    "minimum": functools.partial(extreme, np.less),
    "multiply": np.multiply,
    "negate": np.negative,
    "not": np.invert,
    "or": np.bitwise_or,
    "popcnt": lambda x: np.bitwise_count(unsigned(x)),
    "real": np.real,
    "remainder": remainder,
    "round_nearest_afz": lambda x: np.copysign(np.floor(np.abs(x).astype(np.longdouble) + 0.5), x),
    "round_nearest_even": np.rint,
    "select": np.where,
    "shift_left": lambda x, n: unsigned(x) << unsigned(n),
    "shift_right_arithmetic": shift_right_arithmetic,
    "shift_right_logical": lambda x, n: unsigned(x) >> unsigned(n),
    "sign": lambda x: np.where(x == 0, x, np.sign(x)),
    "sqrt": np.sqrt,
    "square": np.square,
    "subtract": np.subtract,
    "xor": np.bitwise_xor,
}
OPS |= {name: lambda _, *xs, f=f: f(*map(wide, xs)) for name, f in ELEMENTWISE.items()}


@op
def compare(node, x, y):
    direction = stablehlo.ComparisonDirectionAttr(node["comparison_direction"]).value
    return getattr(operator, direction.lower())(wide(x), wide(y))


@op
def constant(node):
    """From its text, since MLIR's bindings cannot give every type."""
    words = re.findall(r"[-+.\w]+", str(node["value"]).split(">")[0])[1:]
    elements = np.array([element(word, node.dtype) for word in words], node.dtype)
    return np.resize(elements, node.shape)


def element(word, dtype):
    if word.startswith("0x"):
        return np.array(int(word, 16), f"u{dtype.itemsize}").view(dtype)
    return word == "true" if dtype.kind == "b" else float(word) if is_float(dtype) else int(word)


# Moving elements


def along(axis, rank):
    return [-1 if i == axis else 1 for i in range(rank)]


OPS |= {
    "bitcast_convert": lambda node, x: x.copy().reshape(-1).view(node.dtype).reshape(node.shape),
    "concatenate": lambda node, *xs: np.concatenate(xs, node["dimension"].value),
    "convert": lambda _, x: x,
    "get_tuple_element": lambda node, x: x[node["index"].value],
    "iota": lambda node: np.indices(node.shape)[node["iota_dimension"].value],
    "map": lambda node, *xs: node.apply(0, *xs),
    "optimization_barrier": lambda _, x: x,
    "reshape": lambda node, x: x.reshape(node.shape),
    "reverse": lambda node, x: np.flip(x, node.ints("dimensions")),
    "transpose": lambda node, x: x.transpose(node.ints("permutation")),
    "tuple": lambda _, *xs: xs,
}


@op
def broadcast_in_dim(node, x):
    axes = node.ints("broadcast_dimensions")
    others = [axis for axis in range(len(node.shape)) if axis not in axes]
    return np.broadcast_to(np.expand_dims(x.transpose(np.argsort(axes)), others), node.shape)


@op
def slice_(node, x):
    return x[tuple(map(slice, *map(node.ints, ["start_indices", "limit_indices", "strides"])))]


def padded(x, fill, low, high, interior):
    for axis, (before, after, gap) in enumerate(zip(low, high, interior, strict=True)):
        x = np.moveaxis(x, axis, 0)
        size = before + after + max(len(x) * (gap + 1) - gap, 0)
        places = before + np.arange(len(x)) * (gap + 1)
        inside = (places >= 0) & (places < size)
        y = np.full((max(size, 0), *x.shape[1:]), fill, x.dtype)
        y[places[inside]] = x[inside]
        x = np.moveaxis(y, 0, axis)
    return x


@op
def pad(node, x, fill):
    return padded(x, fill, *map(node.ints, ["edge_padding_low", "edge_padding_high", "interior_padding"]))


def block(x, starts, sizes):
    starts = [min(max(int(at), 0), n - size) for at, n, size in zip(starts, x.shape, sizes, strict=True)]
    return tuple(slice(at, at + size) for at, size in zip(starts, sizes, strict=True))


@op
def dynamic_slice(node, x, *starts):
    return x[block(x, starts, node.shape)]


@op
def dynamic_update_slice(_, x, update, *starts):
    x = x.copy()
    x[block(x, starts, update.shape)] = update
    return x


def places_of(shape, indices, rank, window, collapsed, batching, indices_batching, index_map, vector_axis):
    """For each element of the slices and each axis of the operand: a start, and an offset from it."""
    at = np.indices(shape)
    if vector_axis == indices.ndim:
        indices = indices[..., None]
    if indices.dtype == np.uint64:
        indices = np.minimum(indices, 2**62)
    indices = np.moveaxis(indices.astype("i8").clip(-(2**62), 2**62), vector_axis, 0)
    batch = tuple(at[axis] for axis in range(len(shape)) if axis not in window)
    starts, offsets = np.zeros((2, rank, *shape), "i8")
    for vector, axis in zip(indices, index_map, strict=True):
        starts[axis] = vector[batch]
    for ours, theirs in zip(batching, indices_batching, strict=True):
        offsets[ours] = batch[theirs - (theirs > vector_axis)]
    offsets[[axis for axis in range(rank) if axis not in collapsed + batching]] = at[window]
    return starts, offsets


@op
def gather(node, x, indices):
    n = stablehlo.GatherDimensionNumbers(node["dimension_numbers"])
    axes = n.offset_dims, n.collapsed_slice_dims, n.operand_batching_dims, n.start_indices_batching_dims
    starts, offsets = places_of(node.shape, indices, x.ndim, *axes, n.start_index_map, n.index_vector_dim)
    room = np.subtract(x.shape, node.ints("slice_sizes")).reshape(along(0, starts.ndim))
    return x[tuple(starts.clip(0, room) + offsets)]


def scatter_flat(combine, x, places, updates):
    """In rounds, each of which touches a place only once."""
    x, by_place = x.flatten(), np.argsort(places, kind="stable")
    rounds = np.arange(len(places)) - np.searchsorted(places[by_place], places[by_place])
    for some in np.split(by_place[np.argsort(rounds, kind="stable")], np.cumsum(np.bincount(rounds))):
        x[places[some]] = combine(x[places[some]], updates[some])[0]
    return x


@op
def scatter(node, x, indices, updates):
    n = stablehlo.ScatterDimensionNumbers(node["scatter_dimension_numbers"])
    axes = n.update_window_dims, n.inserted_window_dims, n.input_batching_dims
    axes += n.scatter_indices_batching_dims, n.scattered_dims_to_operand_dims, n.index_vector_dim
    at = sum(places_of(updates.shape, indices, x.ndim, *axes)).reshape(x.ndim, -1)
    inside = ((at >= 0) & (at < np.array(x.shape)[:, None])).all(0)
    places = np.ravel_multi_index(at[:, inside], x.shape)
    return scatter_flat(functools.partial(node.apply, 0), x, places, updates.ravel()[inside]).reshape(x.shape)


# Reductions


def fold(node, rows, inits):
    """Along the first axis, in neighbouring pairs, from the initial values."""
    rows = [
        np.concatenate([np.full((1, *x.shape[1:]), init), x]) for x, init in zip(rows, inits, strict=True)
    ]
    while (n := len(rows[0])) > 1:
        pairs = node.apply(0, *(x[: n - 1 : 2] for x in rows), *(x[1::2] for x in rows))
        rows = [np.concatenate([pair, x[n - n % 2 :]]) for pair, x in zip(pairs, rows, strict=True)]
    return [x[0] for x in rows]


@op
def reduce(node, *operands):
    xs, inits, axes = operands[: len(operands) // 2], operands[len(operands) // 2 :], node.ints("dimensions")
    combiner = node.operation.regions[0].blocks[0].operations[0].operation.name
    if combiner == "stablehlo.add" and is_float(xs[0].dtype):  # halves are summed in f32
        return wide(xs[0]).sum(tuple(axes)) + wide(inits[0])
    count = int(np.prod([xs[0].shape[axis] for axis in axes]))
    return fold(node, [np.moveaxis(x, axes, range(len(axes))).reshape(count, *node.shape) for x in xs], inits)


def windows(node, x, fill, sizes, places, names=("base_dilations", "window_dilations"), first=0):
    """For each position in a window, that element of all windows. They run along the last axes."""
    n, none = len(sizes), [0] * first
    base, dilations, strides = (node.ints(name) or [1] * n for name in (*names, "window_strides"))
    low, high = np.reshape(node.ints("padding", [0, 0] * n), (n, 2)).T
    x = padded(x, fill, [*none, *low], [*none, *high], none + [gap - 1 for gap in base])
    for at in itertools.product(*map(range, sizes)):
        steps = zip(at, dilations, strides, places, strict=True)
        yield at, x[(..., *(slice(i * gap, i * gap + step * count, step) for i, gap, step, count in steps))]


@op
def reduce_window(node, x, init):
    total = np.full(node.shape, init)
    for _, elements in windows(node, x, init, node.ints("window_dimensions"), node.shape):
        (total,) = node.apply(0, total, elements)
    return total


@op
def select_and_scatter(node, x, source, init):
    sizes, chosen = node.ints("window_dimensions"), np.full(source.shape, -1)
    for _, at in windows(node, np.arange(x.size).reshape(x.shape), -1, sizes, source.shape):
        keeps = (at < 0) | ((chosen >= 0) & node.apply(0, x.ravel()[chosen], x.ravel()[at])[0])
        chosen = np.where(keeps, chosen, at)
    start, inside = np.full(x.shape, init), chosen >= 0
    return scatter_flat(functools.partial(node.apply, 1), start, chosen[inside], source[inside]).reshape(
        x.shape
    )


def descending(keys, axis):
    """Stable, although NumPy sorts only upward."""
    return keys.shape[axis] - 1 - np.flip(np.argsort(np.flip(keys, axis), axis, "stable"), axis)


@op
def sort(node, keys, payload):
    axis, zero, one = node["dimension"].value, np.zeros((), keys.dtype), np.ones((), keys.dtype)
    upward = node.apply(0, zero, one, zero, zero)[0]
    positions = np.argsort(wide(keys), axis, "stable") if upward else descending(wide(keys), axis)
    return [np.take_along_axis(x, positions, axis) for x in (keys, payload)]


@op
def top_k(node, x):
    positions = descending(order(x), -1)[..., : node["k"].value]
    return [np.take_along_axis(x, positions, -1), positions]


# Products and numerical algorithms


def widest(x):
    return x.astype("f8" if is_float(x.dtype) else "i8")


@op
def dot_general(node, x, y):
    n = stablehlo.DotDimensionNumbers(node["dot_dimension_numbers"])
    left, right = list(range(x.ndim)), list(range(x.ndim, x.ndim + y.ndim))
    shared = n.lhs_batching_dimensions + n.lhs_contracting_dimensions
    for ours, theirs in zip(shared, n.rhs_batching_dimensions + n.rhs_contracting_dimensions, strict=True):
        right[theirs] = ours
    result = n.lhs_batching_dimensions + [axis for axis in left + right if axis not in shared]
    return np.einsum(widest(x), left, widest(y), right, result)


@op
def convolution(node, x, w):
    n = stablehlo.ConvDimensionNumbers(node["dimension_numbers"])
    x = widest(x).transpose(n.input_batch_dimension, n.input_feature_dimension, *n.input_spatial_dimensions)
    w = widest(w).transpose(
        n.kernel_output_feature_dimension, n.kernel_input_feature_dimension, *n.kernel_spatial_dimensions
    )
    w = np.flip(w, [2 + i for i, flag in enumerate(node.ints("window_reversal", [])) if flag])
    layout = [n.output_batch_dimension, n.output_feature_dimension, *n.output_spatial_dimensions]
    by_batch, by_feature = node["batch_group_count"].value, node["feature_group_count"].value
    y = np.zeros([node.shape[axis] for axis in layout], x.dtype)
    for at, part in windows(node, x, 0, w.shape[2:], y.shape[2:], ("lhs_dilation", "rhs_dilation"), 2):
        groups = np.split(part, by_batch) if by_batch > 1 else np.split(part, by_feature, 1)
        pairs = zip(groups, np.split(w[(..., *at)], len(groups)), strict=True)
        y += np.concatenate([np.einsum("bi...,oi->bo...", *pair) for pair in pairs], 1)
    return y.transpose(np.argsort(layout))


@op
def fft(node, x):
    lengths, kind = node.ints("fft_length"), stablehlo.FftTypeAttr(node["fft_type"]).value
    return getattr(np.fft, f"{kind.lower()}n")(x, lengths, range(-len(lengths), 0))


@op
def cholesky(node, a):
    return np.linalg.cholesky(a, upper=not ("lower" in node.operation.attributes and node["lower"].value))


@op
def triangular_solve(node, a, b):
    left, lower, unit = (node[name].value for name in ("left_side", "lower", "unit_diagonal"))
    transposed = stablehlo.TransposeAttr(node["transpose_a"]).value != "NO_TRANSPOSE"
    solve = functools.partial(scipy.linalg.solve_triangular, lower=lower, unit_diagonal=unit)
    pairs = zip(a, b, strict=True)
    return np.array(
        [solve(m, x, int(transposed)) if left else solve(m, x.T, 1 - transposed).T for m, x in pairs]
    )


# Control flow


@op
def while_(node, *state):
    while node.apply(0, *state)[0]:
        state = node.apply(1, *state)
    return list(state)


@op
def if_(node, condition):
    return node.apply(0 if condition else 1)


@op
def case(node, index):
    count = len(node.operation.regions)
    return node.apply(int(index) if 0 <= index < count else count - 1)
