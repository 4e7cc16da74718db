"""StableHLO's collectives on several ranks: the specification's examples, and its definitions in NumPy."""

import functools
import os
import re
import shutil
from dataclasses import dataclass

import numpy as np
import pytest
from launcher import launch
from programs import element_type, one_op, type_of

CHANNEL = ", channel_handle = #stablehlo.channel_handle<handle = 1, type = 0>"


@dataclass
class Case:
    """operands and results have a list of arrays for each rank."""

    op: str
    operands: list
    results: list
    attributes: str = ""
    region: str = ""


def reducer(dtype, body="%r = stablehlo.add %a, %b : T"):
    text = f"({{^bb0(%a: T, %b: T):\n{body}\nstablehlo.return %r : T}})"
    return re.sub(r"\bT\b", f"tensor<{element_type(dtype)}>", text)


def table(rows, name="replica_groups"):
    return f"{name} = dense<{rows}> : tensor<{len(rows)}x{len(rows[0])}xi64>"


def program(cases):
    """A function for each case, and a main that calls them all."""
    functions, calls, arguments, results = [], [], [], []
    for i, case in enumerate(cases):
        operands, made = case.operands[0], case.results[0]
        text = one_op(f"stablehlo.{case.op}", operands, made, case.attributes, case.region)
        functions.append(text.replace("@main", f"private @f{i}"))
        names = [f"%x{i}_{j}" for j in range(len(operands))]
        signature = " -> ".join(f"({', '.join(map(type_of, arrays))})" for arrays in (operands, made))
        calls.append(f"%y{i}:{len(made)} = func.call @f{i}({', '.join(names)}) : {signature}")
        arguments += [f"{name}: {type_of(x)}" for name, x in zip(names, operands, strict=True)]
        results += [(f"%y{i}#{j}", type_of(y)) for j, y in enumerate(made)]
    names, types = (", ".join(column) for column in zip(*results, strict=True))
    main = [
        f"func.func @main({', '.join(arguments)}) -> ({types}) {{",
        *calls,
        f"return {names} : {types} }}",
    ]
    return "\n".join(functions + main)


@pytest.fixture
def run_ranks(build, tmp_path):
    """run_ranks(text or one for each rank, inputs of each rank) gives the results of each, or the errors."""

    def run(texts, inputs, fails=False, env=None, devices=None):
        commands = []
        for rank, arrays in enumerate(inputs):
            folder = tmp_path / str(rank)
            folder.mkdir()
            (folder / "p.mlir").write_text(texts if isinstance(texts, str) else texts[rank])
            commands.append([build / "lazuli", "run", folder / "p.mlir", "--output-dir", folder / "out"])
            commands[-1] += ["--device", devices[rank]] if devices else []
            for i, array in enumerate(arrays):
                np.save(folder / f"{i}.npy", array)
                commands[-1] += ["--input", folder / f"{i}.npy"]
        output = launch(build, commands, fails, env)
        if fails:
            return output
        files = [(tmp_path / str(rank) / "out").glob("*.npy") for rank in range(len(inputs))]
        return [[np.load(file) for file in sorted(own, key=lambda file: int(file.stem))] for own in files]

    return run


def check_cases(run_ranks, cases, size, **options):
    inputs = [[x for case in cases for x in case.operands[rank]] for rank in range(size)]
    for rank, results in enumerate(run_ranks(program(cases), inputs, **options)):
        wanted = [(case, y) for case in cases for y in case.results[rank]]
        for got, (case, want) in zip(results, wanted, strict=True):
            np.testing.assert_array_equal(got, want, f"rank {rank}: {case.op} {case.attributes}", strict=True)


# The specification's examples


def counting(first, *shape):
    return np.arange(first, first + np.prod(shape), dtype="i8").reshape(shape)


def each(*ranks):
    return [[np.array(value, "i8") for value in values] for values in ranks]


def examples_of_two(size):
    """On four ranks, a second group repeats the first."""
    groups, add = table([[0, 1], [2, 3]][: size // 2]), reducer("i8")
    gathered = [[[1, 2, 5, 6], [3, 4, 7, 8]], [[11, 12, 15, 16], [13, 14, 17, 18]]]
    sums = [[6, 8, 10, 12], [22, 24, 26, 28]]
    cases = [
        Case(
            "all_gather",
            [[counting(1, 2, 2), counting(11, 2, 2)], [counting(5, 2, 2), counting(15, 2, 2)]],
            each(gathered, gathered),
            f"{groups}, all_gather_dim = 1 : i64",
        ),
        Case(
            "all_reduce",
            [[counting(1, 4), counting(9, 4)], [counting(5, 4), counting(13, 4)]],
            each(sums, sums),
            groups,
            add,
        ),
        Case(
            "all_to_all",
            [[counting(1, 2, 4), counting(17, 2, 4)], [counting(9, 2, 4), counting(25, 2, 4)]],
            each(
                [[[1, 2], [5, 6], [9, 10], [13, 14]], [[17, 18], [21, 22], [25, 26], [29, 30]]],
                [[[3, 4], [7, 8], [11, 12], [15, 16]], [[19, 20], [23, 24], [27, 28], [31, 32]]],
            ),
            f"{groups}, split_dimension = 1 : i64, concat_dimension = 0 : i64, split_count = 2 : i64",
        ),
        Case(
            "reduce_scatter",
            [[counting(1, 2, 4)], [counting(9, 2, 4)]],
            each([[[10, 12], [18, 20]]], [[[14, 16], [22, 24]]]),
            f"{groups}, scatter_dimension = 1 : i64",
            add,
        ),
    ]
    for case in cases:
        case.operands, case.results = (lists * (size // 2) for lists in (case.operands, case.results))
    return cases


def examples_of_more(size):
    """On two ranks, the broadcast keeps its group's members, and the permutation its first pair."""
    rows = [[counting(1 + 2 * rank, 1, 2)] for rank in range(4)]
    zero, root, total = [[[0, 0]]], [[[5, 6]]], [[[16, 20]]]
    squares = [[counting(1 + 4 * rank, 2, 2)] for rank in range(4)]
    nothing = [np.zeros((2, 2), "i8")]
    pairs = table([[0, 1], [1, 2]][: size // 2], "source_target_pairs")
    cases = [
        Case("collective_permute", squares, [nothing, squares[0], squares[1], nothing], pairs),
        Case("replica_id", [[]] * 4, [[np.uint32(rank)] for rank in range(4)]),
        Case("partition_id", [[]] * 4, [[np.uint32(0)]] * 4),
    ]
    if size == 2:
        return [*cases, Case("collective_broadcast", rows[1:3], each(root, root), table([[1, 0]]))]
    everyone, add = table([[0, 1, 2, 3]]), reducer("i8")
    rooted = [[*row, np.array([3], "i4")] for row in rows]
    return [
        *cases,
        Case("collective_broadcast", rows, each(zero, root, root, zero), table([[2, 1]])),
        Case("collective_reduce", rows, each(total, zero, zero, zero), everyone, add),
        Case(
            "collective_reduce", rooted, each(zero, zero, zero, total), f"{everyone}, has_dynamic_root", add
        ),
    ]


@pytest.mark.parametrize("size", [2, 4])
def test_the_examples_of_the_specification(run_ranks, size):
    check_cases(run_ranks, examples_of_two(size) + examples_of_more(size), size)


# Its definitions


def small_numbers(rng, dtype, shape):
    """Their sums and products are exact, in any order."""
    parts = rng.integers(0, 2 if np.dtype(dtype) == bool else 4, (2, *shape))
    return np.asarray(parts[0] + 1j * parts[1] if np.dtype(dtype).kind == "c" else parts[0]).astype(dtype)


def defined(rng, size, groups, op, dtype, shape, attributes, function, region=""):
    """groups are lists of ranks. function(operands of a group, place) is a member's result."""
    operands = [small_numbers(rng, dtype, shape) for _ in range(size)]
    results = [[np.zeros_like(x)] for x in operands]
    for group in groups:
        for place, rank in enumerate(group):
            results[rank] = [np.asarray(function([operands[member] for member in group], place))]
    return Case(op, [[x] for x in operands], results, attributes, region)


def total(parts, _=None):
    return functools.reduce(np.add, parts)


def reductions(case, attributes, n):
    """Those for which a channel takes in every partition."""
    return [
        case("all_reduce", "f4", (3, 5), attributes, total, reducer("f4")),
        case(
            "all_gather",
            "i2",
            (2, 3, 2),
            f"{attributes}, all_gather_dim = 1 : i64",
            lambda x, _: np.hstack(x),
        ),
        case(
            "reduce_scatter",
            "f8",
            (3, 2 * n, 2),
            f"{attributes}, scatter_dimension = 1 : i64",
            lambda x, place: np.split(total(x), n, 1)[place],
            reducer("f8"),
        ),
    ]


def movements(case, attributes, n):
    """Those for which a channel makes the ids those of partitions."""
    axes = f"split_dimension = 1 : i64, concat_dimension = 2 : i64, split_count = {n} : i64"
    return [
        case("collective_broadcast", "c8", (3,), attributes, lambda x, _: x[0]),
        case(
            "all_to_all",
            "u1",
            (2, 2 * n, 3),
            f"{attributes}, {axes}",
            lambda x, place: np.concatenate([np.split(one, n, 1)[place] for one in x], 2),
        ),
    ]


def test_each_way_to_split_a_grid_of_two_by_two(run_ranks, rng):
    def within(*groups):
        return functools.partial(defined, rng, 4, groups)

    reverse, flattened = table([[1, 0]]), table([[3, 0], [1, 2]]) + CHANNEL + ", use_global_device_ids"
    pair = table([[1, 0]], "source_target_pairs")

    def first_to_second(x, place):
        return x[0] * place

    cases = [
        *reductions(within([2, 0], [3, 1]), reverse, 2),
        *movements(within([2, 0], [3, 1]), reverse, 2),
        *reductions(within([2, 0, 3, 1]), reverse + CHANNEL, 4),
        *movements(within([1, 0], [3, 2]), reverse + CHANNEL, 2),
        *reductions(within([3, 0], [1, 2]), flattened, 2),
        within([2, 0], [3, 1])("collective_permute", "i4", (2,), pair, first_to_second),
        within([1, 0], [3, 2])("collective_permute", "i4", (2,), pair + CHANNEL, first_to_second),
        Case("replica_id", [[]] * 4, [[np.uint32(rank // 2)] for rank in range(4)]),
        Case("partition_id", [[]] * 4, [[np.uint32(rank % 2)] for rank in range(4)]),
    ]
    check_cases(run_ranks, cases, 4, env={"LAZULI_PARTITIONS": "2"})


LAST_NONZERO = """%z = stablehlo.constant dense<0> : T
    %is = stablehlo.compare EQ, %b, %z : (T, T) -> tensor<i1>
    %r = stablehlo.select %is, %a, %b : tensor<i1>, T"""


def test_types_reducers_and_sizes_on_uneven_groups(run_ranks, rng):
    order = [2, 0, 3, 1]
    whole, everyone = functools.partial(defined, rng, 4, [order]), table([order])
    uneven, padded = functools.partial(defined, rng, 4, [[3, 0, 1], [2]]), table([[3, 0, 1], [2, -1, -1]])
    some = functools.partial(defined, rng, 4, [[3, 1, 0]])

    def by(function):
        return lambda x, _: functools.reduce(function, x)

    def applying(dtype, name):
        return reducer(dtype, f"%r = stablehlo.{name} %a, %b : T")

    last_nonzero = by(lambda a, b: np.where(b == 0, a, b))
    cases = [
        *reductions(whole, everyone, 4),
        *movements(whole, everyone, 4),
        *[
            whole("all_reduce", dtype, (7,), everyone, total, reducer(dtype))
            for dtype in "? i1 u8 f2 c16".split()
        ],
        *[
            uneven("all_reduce", "f4", shape, padded, total, reducer("f4"))
            for shape in [(), (0, 2), (30001,)]
        ],
        whole("all_reduce", "f4", (300001,), everyone, total, reducer("f4")),
        whole("all_reduce", "c8", (9001,), everyone, by(np.multiply), applying("c8", "multiply")),
        whole("all_reduce", "f4", (5,), everyone, by(np.maximum), applying("f4", "maximum")),
        whole("all_reduce", "i4", (5,), everyone, by(np.bitwise_xor), applying("i4", "xor")),
        *[
            whole("all_reduce", "i4", (n,), everyone, last_nonzero, reducer("i4", LAST_NONZERO))
            for n in (50, 9001)
        ],
        whole("all_reduce", "i1", (5,), everyone, lambda x, _: total(x).astype("i4"), reducer("i4")),
        whole("all_reduce", "i4", (5,), "replica_groups = dense<> : tensor<0x0xi64>", total, reducer("i4")),
        whole("cross-replica-sum", "f4", (5,), everyone, total),
        some("collective_broadcast", "f4", (101, 101), table([[3, 1, 0]]), lambda x, _: x[0]),
    ]
    rooted = some(
        "collective_broadcast", "i4", (3,), table([[3, 1, 0]]) + ", has_dynamic_root", lambda x, _: x[2]
    )
    rooted.operands = [[*operands, np.array([2], "i4")] for operands in rooted.operands]
    check_cases(run_ranks, [*cases, rooted], 4)


def test_narrow_floats_are_summed_in_f32_and_all_ranks_get_the_same_bits(run_ranks, rng):
    halves = [np.array([value], "f2") for value in (1, 2048, 1)]
    noise = rng.standard_normal((3, 40000)).astype("f4")
    everyone = table([[1, 0, 2]])
    cases = [Case("all_reduce", [[x]], [[x]], everyone, reducer(x.dtype)) for x in (halves[0], noise[0])]
    text = program(cases).replace("[[1, 0, 2]]", "[[0, 1, 2]]", 1)
    for half, sums in run_ranks(text, list(zip(halves, noise, strict=True))):
        assert half == 2050
        np.testing.assert_array_equal(sums, noise[1] + (noise[0] + noise[2]))


# Among other ops

PAIR = table([[0, 1]])


def summed(name, operand, kind="tensor<3xf32>"):
    return f'{name} = "stablehlo.all_reduce"({operand}) {reducer("f4")} {{{PAIR}}} : ({kind}) -> {kind}'


LOOP = f"""
!v = tensor<3xf32>
func.func @main(%x: !v, %w: tensor<3x3xf32>, %limit: tensor<f32>) -> (!v, !v, !v) {{
  {summed("%unused", "%x")}
  {summed("%m", "%w", "tensor<3x3xf32>")}
  %loop:2 = stablehlo.while(%u = %x, %v = %x) : !v, !v
  cond {{
    %first = stablehlo.slice %u [0:1] : (!v) -> tensor<1xf32>
    %own = stablehlo.reshape %first : (tensor<1xf32>) -> tensor<f32>
    {summed("%all", "%own", "tensor<f32>")}
    %more = stablehlo.compare LT, %all, %limit : (tensor<f32>, tensor<f32>) -> tensor<i1>
    stablehlo.return %more : tensor<i1>
  }} do {{
    {summed("%s", "%u")}
    %p = stablehlo.dot %s, %m : (!v, tensor<3x3xf32>) -> !v
    {summed("%t", "%v")}
    %q = stablehlo.add %p, %v : !v
    {summed("%next", "%q")}
    stablehlo.return %next, %t : !v, !v
  }}
  %id = stablehlo.replica_id : tensor<ui32>
  %which = stablehlo.convert %id : (tensor<ui32>) -> tensor<i32>
  %chosen = "stablehlo.case"(%which) ({{
    {summed("%c", "%x")}
    stablehlo.return %c : !v
  }}, {{
    %negative = stablehlo.negate %x : !v
    {summed("%c", "%negative")}
    stablehlo.return %x : !v
  }}) : (tensor<i32>) -> !v
  return %loop#0, %loop#1, %chosen : !v, !v, !v
}}"""


@pytest.mark.parametrize("env", [{}, {"LAZULI_FUSE": "0", "LAZULI_JIT": "0"}], ids=["fused", "portable"])
def test_collectives_in_loops_and_branches(run_ranks, rng, env):
    x, w = small_numbers(rng, "f4", (2, 3)) + 1, small_numbers(rng, "f4", (2, 3, 3)) + 1
    u, v = x, x
    while u.sum(0)[0] < 1e4:
        u, v = np.tile((u.sum(0) @ w.sum(0) + v).sum(0), (2, 1)), np.tile(v.sum(0), (2, 1))
    results = run_ranks(LOOP, [[x[rank], w[rank], np.float32(1e4)] for rank in range(2)], env=env)
    np.testing.assert_array_equal(results, [[u[0], v[0], x[0] - x[1]], [u[1], v[1], x[1]]])


def test_sizes_that_follow_from_the_group_may_be_left_open(run_ranks):
    text = f"""
    func.func @main(%x: tensor<?xf32>) -> (tensor<?xf32>, tensor<*xf32>) {{
      %all = "stablehlo.all_gather"(%x) {{{PAIR}, all_gather_dim = 0 : i64}}
          : (tensor<?xf32>) -> tensor<?xf32>
      %part = "stablehlo.reduce_scatter"(%x) {reducer("f4")} {{{PAIR}, scatter_dimension = 0 : i64}}
          : (tensor<?xf32>) -> tensor<?xf32>
      %any = tensor.cast %part : tensor<?xf32> to tensor<*xf32>
      {summed("%sum", "%any", "tensor<*xf32>")}
      return %all, %sum : tensor<?xf32>, tensor<*xf32>
    }}"""
    for gathered, sums in run_ranks(text, [[np.array([1, 2], "f4")], [np.array([30, 40], "f4")]]):
        assert (gathered.tolist(), sums.tolist()) == ([1, 2, 30, 40], [73])


# Mistakes

X = np.ones(4, "f4")


def all_reduce(x, groups=PAIR, body="%r = stablehlo.add %a, %b : T"):
    return one_op("stablehlo.all_reduce", [x], [x], groups, reducer(x.dtype, body))


SUM_OF_X = "all_reduce by add over replicas [0, 1] of f32[4]"
DISSENT = {
    "kind": (X, one_op("stablehlo.collective_broadcast", [X], [X], PAIR), "is at collective_broadcast over"),
    "shape": (
        X.reshape(2, 2),
        all_reduce(X.reshape(2, 2)),
        "is at all_reduce by add over replicas [0, 1] of f32[2,2]",
    ),
    "type": (
        X.view("i4"),
        all_reduce(X.view("i4")),
        "is at all_reduce by add over replicas [0, 1] of i32[4]",
    ),
    "groups": (X, all_reduce(X, table([[0], [1]])), "is at all_reduce by add over replicas [0] [1]"),
    "reducer": (X, all_reduce(X, PAIR, "%r = stablehlo.maximum %a, %b : T"), "is at all_reduce by maximum"),
    "count": (X, one_op("stablehlo.replica_id", [], [np.uint32(0)]), "has ended with exit status 0"),
}


@pytest.mark.parametrize("what", DISSENT)
def test_ranks_that_disagree_say_about_what(run_ranks, what):
    x, other, words = DISSENT[what]
    output = run_ranks([all_reduce(X), other], [[X], [x] * (what != "count")], fails=True)
    assert re.search(r"p\.mlir:3:\d+: error: \w+: the ranks disagree in round 1", output)
    assert f"rank 0 is at {SUM_OF_X}, but rank 1 {words}" in output


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (all_reduce(X, table([[0]])), "stablehlo.all_reduce: its groups have only 1 of the job's 2 replicas"),
        (
            one_op("stablehlo.all_gather", [X], [np.tile(X, 3)], f"{PAIR}, all_gather_dim = 0 : i64"),
            "stablehlo.all_gather: a group of 2 cannot make f32[12] from f32[4]",
        ),
    ],
    ids=["groups", "size"],
)
def test_a_program_for_another_grid_is_refused(run_ranks, text, words):
    assert words in run_ranks(text, [[X], [X]], fails=True)


@pytest.mark.parametrize(
    ("env", "words"),
    [
        ({"LAZULI_PARTITIONS": "2"}, "LAZULI_PARTITIONS is 2, which does not divide 1 rank"),
        ({"LAZULI_COLLECTIVE_TIMEOUT": "soon"}, 'must be a whole number from 0, but is "soon"'),
    ],
)
def test_wrong_settings_are_named(lazuli, env, words):
    text = one_op("stablehlo.replica_id", [], [np.uint32(0)])
    assert words in lazuli("run", "-", input=text, env=env, status=1).stderr


# GPUs, on the stand-ins of tests/cuda


@pytest.fixture
def gpus(build, tmp_path, tmp_path_factory):
    libraries = build / "tests/cuda/emulated"
    if not (libraries / "libnccl.so.2").exists() or not shutil.which("g++"):
        pytest.skip("needs a build with CUDA's and NCCL's headers, and g++")
    return {
        "LD_LIBRARY_PATH": f"{libraries}:{os.environ.get('LD_LIBRARY_PATH', '')}",
        "LAZULI_CACHE_DIR": str(tmp_path_factory.getbasetemp() / "collective-kernels"),
        "STAND_IN_MAILBOX": str(tmp_path),
    }


@pytest.mark.parametrize(("nccl", "joined"), [("1", ["gpu0", "gpu1"]), ("0", [])], ids=["nccl", "host"])
def test_the_examples_on_two_gpus(run_ranks, gpus, tmp_path, nccl, joined):
    cases = examples_of_two(2) + examples_of_more(2)
    check_cases(run_ranks, cases, 2, env={**gpus, "LAZULI_NCCL": nccl}, devices=["cuda", "cuda"])
    assert sorted(file.name for file in tmp_path.glob("gpu*")) == joined


@pytest.mark.parametrize(
    ("devices", "words"),
    [
        (
            ["cpu", "cuda"],
            "of f32[4], but rank 1 is at collective_broadcast over replicas [0, 1] of f32[4] through NCCL",
        ),
        (["cuda:0", "cuda:0"], "ncclCommInitRank failed: invalid usage"),
    ],
    ids=["mixed", "shared"],
)
def test_ranks_that_nccl_cannot_join_say_so(run_ranks, gpus, devices, words):
    text = one_op("stablehlo.collective_broadcast", [X], [X], PAIR)
    assert words in run_ranks(text, [[X], [X]], fails=True, env=gpus, devices=devices)
