"""The tensor, scf, arith and math dialects, against NumPy."""

import json
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
from dialects import function, mlir_opt, parses
from scipy import special

A = np.arange(60, dtype=np.float32).reshape(6, 10) - 7
V = np.float32([3, -1, 4, -1, 5, 9])
P = np.arange(72, dtype=np.float32).reshape(3, 3, 2, 4)
F = np.float32(2.5)
AT = np.int32([[5, 9], [0, 3], [2, 2]])
I, J = np.indices(A.shape)  # noqa: E741


def replaced(array, where, value):
    array = array.copy()
    array[where] = value
    return array


def generate(body, element="f32", x="a"):
    """Of the shape of a matrix, with its indices in %i and %j, and its sizes in %m and %n."""
    return f"""%m = tensor.dim %{x}, %c0 : T({x})
      %n = tensor.dim %{x}, %c1 : T({x})
      %g = tensor.generate %m, %n {{
      ^bb0(%i: index, %j: index):
        {body}
        tensor.yield %y : {element}
      }} : tensor<?x?x{element}>
      %r = tensor.cast %g : tensor<?x?x{element}> to T(r)"""


def collatz(n):
    return 0 if n <= 1 else 1 + collatz(3 * n + 1 if n % 2 else n // 2)


# Each is a body, its arguments and its result.
CASES = {
    "bitcast": ("%r = tensor.bitcast %a : T(a) to T(r)", dict(a=A), A.view(np.uint32)),
    "cast": (
        "%u = tensor.cast %a : T(a) to tensor<*xf32>\n%r = tensor.cast %u : tensor<*xf32> to T(r)",
        dict(a=A),
        A,
    ),
    "collapse_shape": (
        "%r = tensor.collapse_shape %p [[0], [1, 2, 3]] : T(p) into T(r)",
        dict(p=P),
        P.reshape(3, 24),
    ),
    "concat": (
        "%r = tensor.concat dim(1) %a, %b, %a : (T(a), T(b), T(a)) -> T(r)",
        dict(a=A, b=V[:, None]),
        np.hstack([A, V[:, None], A]),
    ),
    "dim": ("%r = tensor.dim %p, %k : T(p)", dict(p=P, k=3), 4),
    "empty": (
        "%e = tensor.empty(%k) : tensor<2x?xf32>\n%r = tensor.dim %e, %c1 : tensor<2x?xf32>",
        dict(k=7),
        7,
    ),
    "expand_shape": (
        """%m = tensor.dim %a, %c0 : T(a)
        %r = tensor.expand_shape %a [[0], [1, 2]] output_shape [%m, %k, 2] : T(a) into T(r)""",
        dict(a=A, k=5),
        A.reshape(6, 5, 2),
    ),
    "extract": ("%r = tensor.extract %a[%k, %c3] : T(a)", dict(a=A, k=5), A[5, 3]),
    "extract_slice": (
        """%s = tensor.extract_slice %a[%k, 1] [%c2, %c3] [2, %c3] : T(a) to tensor<?x?xf32>
        %r = tensor.cast %s : tensor<?x?xf32> to T(r)""",
        dict(a=A, k=3),
        A[3::2, 1::3],
    ),
    "extract_slice, backward and of lower rank": (
        """%s = tensor.extract_slice %p[1, %k, 0, 3] [1, 1, 2, %k] [1, 1, 1, -2] : T(p) to tensor<1x2x?xf32>
        %r = tensor.cast %s : tensor<1x2x?xf32> to T(r)""",
        dict(p=P, k=2),
        P[1:2, 2, :, 3::-2],
    ),
    "from_elements": (
        """%g = arith.negf %f : f32
        %e = tensor.from_elements %f, %g, %g, %f, %f, %f : tensor<2x3xf32>
        %r = tensor.cast %e : tensor<2x3xf32> to T(r)""",
        dict(f=F),
        F * np.float32([[1, -1, -1], [1, 1, 1]]),
    ),
    "gather": (
        "%r = tensor.gather %a[%at] gather_dims([0, 1]) : (T(a), T(at)) -> T(r)",
        dict(a=A, at=AT),
        A[AT[:, 0], AT[:, 1]],
    ),
    "gather, keeping its axes": (
        """%g = tensor.gather %a[%at] gather_dims([1]) : (T(a), T(at)) -> tensor<<3>x<6>x1xf32>
        %r = tensor.cast %g : tensor<<3>x<6>x1xf32> to T(r)""",
        dict(a=A, at=AT[:, 1:]),
        A.T[AT[:, 1], :, None],
    ),
    "generate": (
        generate("""%back = arith.subi %n, %j : index
        %k = arith.subi %back, %c1 : index
        %y = tensor.extract %a[%i, %k] : T(a)"""),
        dict(a=A),
        A[:, ::-1],
    ),
    "generate, wrapping around": (
        generate("""%s = arith.muli %i, %j : index
        %k = arith.remui %s, %n : index
        %y = tensor.extract %a[%i, %k] : T(a)"""),
        dict(a=A),
        A[I, I * J % 10],
    ),
    "generate, guarded": (
        generate("""%inside = arith.cmpi sge, %j, %k : index
        %y = scf.if %inside -> f32 {
          %left = arith.subi %j, %k : index
          %x = tensor.extract %a[%i, %left] : T(a)
          scf.yield %x : f32
        } else {
          scf.yield %f : f32
        }"""),
        dict(a=A, k=2, f=F),
        np.where(J >= 2, np.roll(A, 2, 1), F),
    ),
    "generate, with a product's loop": (
        generate("""%y = scf.for %k = %c0 to %m step %c1 iter_args(%sum = %f) -> f32 {
          %p = tensor.extract %a[%i, %k] : T(a)
          %q = tensor.extract %a[%k, %j] : T(a)
          %next = math.fma %p, %q, %sum : f32
          scf.yield %next : f32
        }"""),
        dict(a=A, f=F),
        A[:, :6] @ A + F,
    ),
    "generate, with a loop of each length": (
        generate("""%y = scf.for %k = %c0 to %j step %c1 iter_args(%sum = %f) -> f32 {
          %x = tensor.extract %a[%i, %k] : T(a)
          %next = arith.addf %x, %sum : f32
          scf.yield %next : f32
        }"""),
        dict(a=A, f=F),
        np.cumsum(A, 1) - A + F,
    ),
    "generate, with a while": (
        generate(
            """%start = arith.addi %i, %j : index
        %end:2 = scf.while (%x = %start, %k = %c0) : (index, index) -> (index, index) {
          %go = arith.cmpi sgt, %x, %c1 : index
          scf.condition(%go) %x, %k : index, index
        } do {
        ^bb0(%x: index, %k: index):
          %odd = arith.andi %x, %c1 : index
          %next = scf.index_switch %odd -> index
          case 0 {
            %half = arith.divui %x, %c2 : index
            scf.yield %half : index
          }
          default {
            %thrice = arith.muli %x, %c3 : index
            %more = arith.addi %thrice, %c1 : index
            scf.yield %more : index
          }
          %count = arith.addi %k, %c1 : index
          scf.yield %next, %count : index, index
        }
        %y = arith.index_cast %end#1 : index to i32""",
            "i32",
        ),
        dict(a=A),
        np.vectorize(collatz, [np.int32])(I + J),
    ),
    "generate, with tensors inside": (
        generate("""%row = tensor.extract_slice %a[%i, 0] [1, %n] [1, 1] : T(a) to tensor<?xf32>
        %squares = arith.mulf %row, %row : tensor<?xf32>
        %y = tensor.extract %squares[%j] : tensor<?xf32>"""),
        dict(a=A),
        A * A,
    ),
    "insert": ("%r = tensor.insert %f into %a[%c2, %k] : T(a)", dict(a=A, f=F, k=9), replaced(A, (2, 9), F)),
    "insert_slice": (
        """%s = tensor.cast %b : T(b) to tensor<?x3xf32>
        %r = tensor.insert_slice %s into %a[%k, 9] [%c2, 3] [%c3, -4] : tensor<?x3xf32> into T(a)""",
        dict(a=A, b=V.reshape(2, 3), k=1),
        replaced(A, np.s_[1::3, ::-4], V.reshape(2, 3)),
    ),
    "pack": (
        """%r = tensor.pack %a padding_value(%f : f32) outer_dims_perm = [1, 0] inner_dims_pos = [1, 0]
        inner_tiles = [4, %c2] into %d : T(a) -> T(d)""",
        dict(a=A, f=F, d=np.zeros((3, 3, 4, 2), np.float32)),
        np.pad(A, [(0, 0), (0, 2)], constant_values=F).reshape(3, 2, 3, 4).transpose(2, 0, 3, 1),
    ),
    "pad": (
        """%r = tensor.pad %a nofold low[%k, 0] high[1, %c3] {
        ^bb0(%i: index, %j: index):
          tensor.yield %f : f32
        } : T(a) to T(r)""",
        dict(a=A, f=F, k=2),
        np.pad(A, [(2, 1), (0, 3)], constant_values=F),
    ),
    "pad, reading the operand": (
        """%r = tensor.pad %v low[0] high[%c3] {
        ^bb0(%i: index):
          %k = arith.subi %i, %n : index
          %x = tensor.extract %v[%k] : T(v)
          tensor.yield %x : f32
        } : T(v) to T(r)""",
        dict(v=V, n=6),
        np.pad(V, (0, 3), "wrap"),
    ),
    "pad, with tensors inside": (
        """%r = tensor.pad %v low[2] high[0] {
        ^bb0(%i: index):
          %one = tensor.extract_slice %v[%i] [1] [1] : T(v) to tensor<f32>
          %x = tensor.extract %one[] : tensor<f32>
          tensor.yield %x : f32
        } : T(v) to T(r)""",
        dict(v=V),
        np.concatenate([V[:2], V]),
    ),
    "parallel_insert_slice": (
        """%n = tensor.dim %a, %c1 : T(a)
        %r = scf.forall (%i, %j) = (0, 1) to (6, %n) step (3, %c2) shared_outs(%o = %a) -> T(a) {
          %part = tensor.extract_slice %v[%i] [3] [1] : T(v) to tensor<3xf32>
          scf.forall.in_parallel {
            tensor.parallel_insert_slice %part into %o[%i, %j] [3, 1] [1, 1] : tensor<3xf32> into T(a)
          }
        }""",
        dict(a=A, v=V),
        replaced(A, np.s_[:, 1::2], V[:, None]),
    ),
    "rank": (
        "%u = tensor.cast %p : T(p) to tensor<*xf32>\n%r = tensor.rank %u : tensor<*xf32>",
        dict(p=P),
        4,
    ),
    "reshape": (
        """%u = tensor.reshape %a(%s) : (T(a), T(s)) -> tensor<*xf32>
        %r = tensor.cast %u : tensor<*xf32> to T(r)""",
        dict(a=A, s=np.int32([4, 3, 5])),
        A.reshape(4, 3, 5),
    ),
    "scatter": (
        "%r = tensor.scatter %v into %a[%at] scatter_dims([0, 1]) unique : (T(v), T(a), T(at)) -> T(a)",
        dict(a=A, v=V[:3], at=AT),
        replaced(A, (AT[:, 0], AT[:, 1]), V[:3]),
    ),
    "splat": (
        "%s = tensor.splat %f[%k] : tensor<?x2xf32>\n%r = tensor.cast %s : tensor<?x2xf32> to T(r)",
        dict(f=F, k=3),
        np.full((3, 2), F),
    ),
    "unpack": (
        "%r = tensor.unpack %p inner_dims_pos = [0, 1] inner_tiles = [%c2, 4] into %a : T(p) -> T(a)",
        dict(p=P, a=A),
        P.transpose(0, 2, 1, 3).reshape(6, 12)[:, :10],
    ),
    "for, making a histogram": (
        """%n = tensor.dim %at, %c0 : T(at)
        %r = scf.for %i = %c0 to %n step %c1 iter_args(%h = %v) -> T(v) {
          %narrow = tensor.extract %at[%i] : T(at)
          %k = arith.index_cast %narrow : i32 to index
          %old = tensor.extract %h[%k] : T(v)
          %new = arith.addf %old, %f : f32
          %next = tensor.insert %new into %h[%k] : T(v)
          scf.yield %next : T(v)
        }""",
        dict(at=np.int32([1, 4, 1, 5, 1] * 9), v=V, f=F),
        V + F * np.float32([0, 27, 0, 0, 9, 9]),
    ),
    "for, up to the end of a narrow type": (
        """%r = scf.for %i = %lo to %hi step %by iter_args(%last = %lo) -> i8 : i8 {
          scf.yield %i : i8
        }""",
        dict(lo=np.int8(-5), hi=np.int8(127), by=np.int8(50)),
        np.int8(95),
    ),
    "if, on tensors": (
        """%r = scf.if %c -> T(v) {
          %twice = arith.addf %v, %v : T(v)
          scf.yield %twice : T(v)
        } else {
          scf.yield %v : T(v)
        }""",
        dict(c=np.True_, v=V),
        V + V,
    ),
}


def program(name, dynamic):
    body, arguments, result = CASES[name]
    return function(body, arguments, [result], dynamic)


@pytest.mark.parametrize("dynamic", [False, True], ids=["static", "dynamic"])
@pytest.mark.parametrize("name", CASES)
def test_op(run_text, name, dynamic):
    _, arguments, result = CASES[name]
    for jit in "10":
        (got,) = run_text(program(name, dynamic), *arguments.values(), env={"LAZULI_JIT": jit})
        np.testing.assert_array_equal(got, result, strict=True)


def test_mlir_and_lazuli_read_each_other(lazuli):
    def show(text):
        return lazuli("show", "-", "--stage", "ir", input=text).stdout

    programs = [program(name, dynamic) for name in CASES for dynamic in (False, True)]
    text = "".join(each.replace("@main", f"@f{i}") for i, each in enumerate(programs))
    text += (Path(__file__).parents[1] / "data/ir/dialect_ops.mlir").read_text()
    ours, theirs = show(text), mlir_opt(text)
    assert theirs.stderr == ""
    assert mlir_opt(ours).stdout == theirs.stdout
    assert show(ours) == show(theirs.stdout) == show(mlir_opt(text, "--mlir-print-op-generic").stdout) == ours


def test_the_verifier_agrees_with_mlir_on_altered_programs(lz, rng):
    """Each has one size, number or type changed. Lazuli also refuses a few that could never run."""
    lines = [program(name, False) for name in CASES]
    choices = [
        (r"(?<=[<x])\d+(?=x)", ["?", "1", "5"]),
        (r"\b(f32|i32|index)\b", ["i32", "f32", "index", "i64"]),
    ]
    choices += [(r"(?<=[\[ ])\d+(?=[,\]])", ["0", "2", "%c1"]), (r"%c\d(?! =)", ["%c0, %c0"])]
    altered = []
    while len(altered) < 600:
        text, (pattern, words) = lines[rng.integers(len(lines))], choices[rng.integers(len(choices))]
        found = [
            match for match in re.finditer(pattern, text) if match.start() > text.index(" 3 : index\n") + 9
        ]
        if found:
            match = found[rng.integers(len(found))]
            altered.append(text[: match.start()] + rng.choice(words) + text[match.end() :])
    marked = [text.replace("@main", f"@f{i}") for i, text in enumerate(altered)]
    accepted = mlir_opt("// -----\n".join(marked), "--split-input-file").stdout
    for i, text in enumerate(altered):
        assert parses(lz, text) == (f"@f{i}(" in accepted), text


@pytest.mark.parametrize(
    ("name", "most"),
    [
        ("generate", 1),
        ("generate, wrapping around", 1),
        ("pack", 1),
        ("pad", 1),
        ("for, making a histogram", 2),
        ("gather", 5),
    ],
)
def test_indexing_fuses(lazuli, tmp_path, name, most):
    """Outside a loop, indices that are data take kernels of their own to check."""
    _, arguments, _ = CASES[name]
    inputs = []
    for key, value in arguments.items():
        np.save(tmp_path / key, value)
        inputs += ["--input", tmp_path / f"{key}.npy"]
    done = lazuli("bench", "-", "--json", "--seconds", "0.001", *inputs, input=program(name, True))
    assert 1 <= json.loads(done.stdout)["kernels"] <= most


@pytest.mark.parametrize(
    ("name", "changes", "message"),
    [
        ("extract", dict(k=6), "tensor.extract: index 6 is out of range for axis 0 of f32[6,10]"),
        ("insert", dict(k=-1), "tensor.insert: index -1 is out of range for axis 1 of f32[6,10]"),
        ("dim", dict(k=4), "tensor.dim: f32[3,3,2,4] has no axis 4"),
        ("empty", dict(k=-2), "tensor.empty: the sizes [2, -2] cannot be negative"),
        (
            "extract_slice",
            dict(k=4),
            "offset 4 is out of range for axis 0 of f32[6,10], with size 2 and stride 2",
        ),
        ("extract_slice", dict(a=A[:, :5]), "sizes [2, 3] with strides [2, 3] does not fit in f32[6,5]"),
        ("insert_slice", dict(b=A[:1, :3]), "cannot insert f32[1,3] as the slice f32[2,3] of f32[6,10]"),
        ("insert_slice", dict(b=A[:2, :4]), "tensor.cast: result 0 is f32[2,4], but is declared as f32[?,3]"),
        ("concat", dict(b=A[:5]), "tensor.concat: cannot join f32[5,10] to f32[6,10]"),
        ("expand_shape", dict(k=4), "cannot expand f32[6,10] to f32[6,4,2]"),
        ("reshape", dict(s=np.int32([7, 9])), "tensor.reshape: cannot reshape f32[6,10] to f32[7,9]"),
        ("gather", dict(at=AT + 1), "tensor.gather: index 6 is out of range for axis 0"),
        ("gather", dict(at=AT[:, :1]), "must have an entry for each of the axes [0, 1]"),
        ("scatter", dict(at=-AT), "tensor.scatter: index -2 is out of range for axis 0"),
        ("scatter", dict(v=V), "cannot scatter f32[6] as the slices f32[3]"),
        ("pack", dict(a=np.vstack([A, A])), "f32[12,10] in tiles of [4, 2] is not f32[3,3,4,2]"),
        ("pad", dict(k=-1), "padding cannot be negative"),
        ("pad, reading the operand", dict(n=2), "index 6 is out of range for axis 0 of f32[6]"),
        ("generate, guarded", dict(k=-1), "index 10 is out of range for axis 1"),
        ("generate, with a product's loop", dict(a=A.T), "is out of range for axis 1 of f32[10,6]"),
        ("parallel_insert_slice", dict(a=A[:5]), "tensor.parallel_insert_slice: offset 3 is out of range"),
        ("for, making a histogram", dict(v=V[:4]), "tensor.extract: index 4 is out of range for axis 0"),
        ("for, making a histogram", dict(v=V[:0]), "index 1 is out of range for axis 0 of f32[0]"),
        (
            "for, up to the end of a narrow type",
            dict(by=np.int8(0)),
            "scf.for: the step is 0, but must be positive",
        ),
    ],
)
def test_what_mlir_leaves_undefined_is_an_error(run_text, name, changes, message):
    with pytest.raises(AssertionError, match=rf"program.mlir:\d+:\d+: error: .*{re.escape(message)}"):
        run_text(program(name, True), *(CASES[name][1] | changes).values())


# arith and math


def elementwise(run_text, lines, arguments, results):
    """lines[i] computes results[i], on tensors."""
    body = "\n".join(
        f"%r{i or ''} = {line}".replace("T(r)", f"T(r{i or ''})") for i, line in enumerate(lines)
    )
    return run_text(function(body, arguments, results), *arguments.values())


@pytest.mark.parametrize("bits", [1, 8, 32, 64])
def test_integer_ops(run_text, bits):
    edge = 1 << (bits - 1)
    values = sorted({(n + edge) % (2 * edge) - edge for n in (0, 1, -1, 2, 7, -7, 12, edge - 1, -edge)})
    pairs = [(x, y) for x in values for y in values]

    def u(n):
        return n % (2 * edge)

    def array(numbers, bits=bits):
        wrapped = np.array([n % (1 << bits) for n in numbers], f"u{max(bits // 8, 1)}")
        return wrapped.astype(bool) if bits == 1 else wrapped.view(f"i{bits // 8}")

    # None is where MLIR leaves the result undefined.
    binary = {
        "arith.addi": lambda x, y: x + y,
        "arith.subi": lambda x, y: x - y,
        "arith.muli": lambda x, y: x * y,
        "arith.andi": lambda x, y: x & y,
        "arith.ori": lambda x, y: x | y,
        "arith.xori": lambda x, y: x ^ y,
        "arith.divsi": lambda x, y: abs(x) // abs(y) * (1 if (x < 0) == (y < 0) else -1) if y else None,
        "arith.remsi": lambda x, y: abs(x) % abs(y) * (-1 if x < 0 else 1) if y else None,
        "arith.divui": lambda x, y: u(x) // u(y) if y else None,
        "arith.remui": lambda x, y: u(x) % u(y) if y else None,
        "arith.floordivsi": lambda x, y: x // y if y else None,
        "arith.ceildivsi": lambda x, y: -(-x // y) if y else None,
        "arith.ceildivui": lambda x, y: -(-u(x) // u(y)) if y else None,
        "arith.maxsi": max,
        "arith.minsi": min,
        "arith.maxui": lambda x, y: max(u(x), u(y)),
        "arith.minui": lambda x, y: min(u(x), u(y)),
        "arith.shli": lambda x, y: x << y if u(y) < bits else None,
        "arith.shrsi": lambda x, y: x >> y if u(y) < bits else None,
        "arith.shrui": lambda x, y: u(x) >> y if u(y) < bits else None,
        "math.ipowi": lambda x, y: pow(x, y, 2 * edge) if y >= 0 else None,
    }
    unary = {
        "math.absi": abs,
        "math.ctlz": lambda x: bits - u(x).bit_length(),
        "math.cttz": lambda x: (u(x) & -u(x)).bit_length() - 1 if x else bits,
        "math.ctpop": lambda x: u(x).bit_count(),
    }
    cases = {f"{op} %x, %y : T(x)": ([f(x, y) for x, y in pairs], bits) for op, f in binary.items()}
    cases |= {f"{op} %x : T(x)": ([f(x) for x, _ in pairs], bits) for op, f in unary.items()}
    for name in ("eq", "ne", "slt", "sle", "sgt", "sge", "ult", "ule", "ugt", "uge"):
        read = u if name[0] == "u" else int
        compared = [getattr(read(x), f"__{name[-2:]}__")(read(y)) for x, y in pairs]
        cases[f"arith.cmpi {name}, %x, %y : T(x)"] = (compared, 1)
    if bits < 64:
        cases["arith.extsi %x : T(x) to T(r)"] = ([x for x, _ in pairs], 64)
        cases["arith.extui %x : T(x) to T(r)"] = ([u(x) for x, _ in pairs], 64)
    for narrow in {1, 8} & set(range(bits)):
        cases["arith.trunci %x : T(x) to T(r)" + " " * narrow] = ([x for x, _ in pairs], narrow)

    arguments = dict(x=array([x for x, _ in pairs]), y=array([y for _, y in pairs]))
    wanted = [array([n or 0 for n in numbers], width) for numbers, width in cases.values()]
    for line, got, want in zip(cases, elementwise(run_text, cases, arguments, wanted), wanted, strict=True):
        defined = [n is not None for n in cases[line][0]]
        np.testing.assert_array_equal(got[defined], want[defined], line, strict=True)

    body = """%s, %r = arith.addui_extended %x, %y : T(x), T(r)
      %p, %r1 = arith.mulsi_extended %x, %y : T(x)
      %q, %r2 = arith.mului_extended %x, %y : T(x)
      %r3 = arith.uitofp %x : T(x) to T(r3)
      %r4 = arith.sitofp %x : T(x) to T(r4)"""
    wanted = [array([(u(x) + u(y)) >> bits for x, y in pairs], 1), array([x * y >> bits for x, y in pairs])]
    wanted += [array([u(x) * u(y) >> bits for x, y in pairs])]
    wanted += [np.array([float(read(x)) for x, _ in pairs]) for read in (u, int)]
    for got, want in zip(
        run_text(function(body, arguments, wanted), *arguments.values()), wanted, strict=True
    ):
        np.testing.assert_array_equal(got, want, strict=True)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@np.errstate(all="ignore")
def test_float_ops(run_text, dtype):
    values = np.array(
        [0, -0.0, 0.3, 0.5, -0.75, 1, 1.001, 2.5, -3.5, 8, 1000, 2.0**29, np.inf, -np.inf, np.nan], dtype
    )
    x, y = (each.ravel() for each in np.meshgrid(values, values))
    wide, other = x.astype(np.longdouble), y.astype(np.longdouble)
    unary = dict(
        absf=np.abs, exp=np.exp, exp2=np.exp2, expm1=np.expm1, log=np.log, log2=np.log2, log10=np.log10
    )
    unary |= dict(log1p=np.log1p, sqrt=np.sqrt, rsqrt=lambda x: 1 / np.sqrt(x), cbrt=np.cbrt, ceil=np.ceil)
    unary |= dict(
        floor=np.floor, trunc=np.trunc, roundeven=np.rint, round=lambda x: np.trunc(x + np.copysign(0.5, x))
    )
    unary |= {
        name: getattr(np, name)
        for name in "sin cos tan sinh cosh tanh asin acos atan asinh acosh atanh".split()
    }
    cases = {f"math.{name} %x": f(wide) for name, f in unary.items()}
    cases |= {"math.erf %x": special.erf(x), "arith.negf %x": -x, "math.fma %x, %y, %x": wide * other + wide}
    binary = dict(addf=np.add, subf=np.subtract, mulf=np.multiply, divf=np.divide, remf=np.fmod)
    binary |= dict(maximumf=np.maximum, minimumf=np.minimum, maxnumf=np.fmax, minnumf=np.fmin)
    cases |= {f"arith.{name} %x, %y": f(x, y) for name, f in binary.items()}
    binary = dict(atan2=np.atan2, powf=np.power, copysign=np.copysign)
    cases |= {f"math.{name} %x, %y": f(wide, other) for name, f in binary.items()}
    cases = {line: want.astype(dtype) for line, want in cases.items()}

    unordered = np.isnan(x) | np.isnan(y)
    ordered = dict(eq=x == y, gt=x > y, ge=x >= y, lt=x < y, le=x <= y, ne=(x != y) & ~unordered)
    predicates = {f"o{name}": holds for name, holds in ordered.items()}
    predicates |= {f"u{name}": holds | unordered for name, holds in ordered.items()}
    predicates |= dict(ord=~unordered, uno=unordered, true=unordered | True, false=unordered & False)
    cases |= {f"arith.cmpf {name}, %x, %y": holds for name, holds in predicates.items()}

    results = elementwise(
        run_text, [f"{line} : T(x)" for line in cases], dict(x=x, y=y), list(cases.values())
    )
    for (line, want), got in zip(cases.items(), results, strict=True):
        np.testing.assert_allclose(got, want, rtol=2 * np.finfo(dtype).eps, err_msg=line, strict=True)
    logarithms = dict(zip(cases, results, strict=True))
    assert set(logarithms["math.log2 %x"][x == 2**29]) == {29}
    assert set(logarithms["math.log10 %x"][x == 1000]) == {3}


def test_conversions_of_floats(run_text):
    x = np.float32([1 + 2**-11, -1 - 2**-11, 1 + 2**-12, 1 + 3 * 2**-12, 3, 1e6, -1e-9, 200.7])
    up, tiny = 1 + 2**-10, -(2.0**-24)
    modes = {
        "to_nearest_even": [1, -1, 1, up, 3, np.inf, 0, 200.75],
        "to_nearest_away": [up, -up, 1, up, 3, np.inf, 0, 200.75],
        "toward_zero": [1, -1, 1, 1, 3, 65504, 0, 200.625],
        "upward": [up, -1, up, up, 3, np.inf, 0, 200.75],
        "downward": [1, -up, 1, 1, 3, 65504, tiny, 200.625],
    }
    cases = {f"arith.truncf %x {mode} : T(x) to T(r)": np.float16(want) for mode, want in modes.items()}
    cases["arith.extf %x : T(x) to T(r)"] = x.astype(np.float64)
    cases["arith.bitcast %x : T(x) to T(r)"] = x.view(np.int32)
    cases["arith.fptosi %x : T(x) to T(r)"] = x.astype(np.int32)
    cases["arith.fptoui %p : T(p) to T(r)"] = np.uint8([200, 3]).view(np.int8)
    cases["math.fpowi %p, %n : T(p), T(n)"] = np.float32([1 / 200.5, 3.5**3])
    arguments = dict(x=x, p=np.float32([200.5, 3.5]), n=np.int32([-1, 3]))
    for (line, want), got in zip(
        cases.items(), elementwise(run_text, cases, arguments, [*cases.values()]), strict=True
    ):
        np.testing.assert_array_equal(got, want, line, strict=True)


def test_the_example_of_the_ir_api(build):
    printed = subprocess.check_output([build / "examples/ir"], text=True)
    assert "line 1:   arith.sitofp (elementwise)\n" in printed
    assert "tensor.yield" in printed
    assert printed.endswith("[1. 2. 0.]\n[4. 1. 2. 0. 3.]\n")
