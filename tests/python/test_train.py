"""examples/train, and the optimisers and checkpoints that it is built on."""

import importlib.util
import itertools
import signal
import subprocess
from ctypes import byref, c_char_p, c_double, c_void_p
from pathlib import Path

import numpy as np
import pytest
import torch
from arrays import BFLOAT16
from safetensors import safe_open
from safetensors.numpy import load_file
from tensors import Tensor, sample

SPEC = importlib.util.spec_from_file_location(
    "benchmark", Path(__file__).resolve().parents[2] / "bench/train.py"
)
benchmark = importlib.util.module_from_spec(SPEC)
SPEC.loader.exec_module(benchmark)

TINY = ["--width", 16, "--layers", 1, "--context", 8, "--batch", 2]


@pytest.fixture
def train(build):
    def run(*words, status=0):
        done = subprocess.run(
            [build / "examples/train", *map(str, [*TINY, *words])], capture_output=True, text=True
        )
        assert done.returncode == status, done.stderr
        return done

    return run


def test_fifty_steps_follow_pytorch(build, tmp_path):
    torch.set_num_threads(1)  # its threads spin, which is very slow on a busy machine
    benchmark.train_in_lazuli(build, 0, "--checkpoint", tmp_path / "first")
    ours = [row["loss"] for row in benchmark.train_in_lazuli(build, 50)]
    theirs = list(itertools.islice(benchmark.train_in_pytorch(tmp_path / "first", 16), 50))
    np.testing.assert_allclose(ours, theirs, atol=1e-3, rtol=0)
    assert ours[-1] < ours[0] - 1


def test_it_compiles_twice_and_its_memory_is_flat(build):
    log = benchmark.train_in_lazuli(build, 2000, *TINY)
    assert len(log) == 2000
    assert {row["compiles"] for row in log[1:]} == {2}
    assert len({row["live_bytes"] for row in log[1:]}) == 1
    assert log[-1]["heap_bytes"] <= log[99]["heap_bytes"] + 4096


def test_a_resumed_run_repeats_an_unbroken_one(train, tmp_path):
    whole = train("--steps", 30, "--checkpoint", tmp_path / "whole", "--sample", 40)
    train("--steps", 12, "--checkpoint", tmp_path / "parts", "--sample", 0)
    resumed = train("--steps", 30, "--checkpoint", tmp_path / "parts", "--sample", 40)
    assert "resuming after step 12" in resumed.stderr and "step 30/30" in resumed.stderr
    assert (tmp_path / "whole").read_bytes() == (tmp_path / "parts").read_bytes()
    assert resumed.stdout == whole.stdout and len(whole.stdout) == 41


def test_an_interrupt_saves_a_checkpoint(build, tmp_path):
    words = [
        build / "examples/train",
        *map(str, TINY),
        "--steps",
        "1000000000",
        "--checkpoint",
        tmp_path / "saved",
    ]
    with subprocess.Popen(words, stderr=subprocess.PIPE, text=True) as process:
        next(line for line in process.stderr if "step 1/" in line)
        process.send_signal(signal.SIGINT)
        process.communicate(timeout=60)
    assert process.returncode == 130
    with safe_open(tmp_path / "saved", "np") as file:
        assert int(file.metadata()["steps"]) >= 1


def test_it_learns_a_text_however_that_was_saved(train, tmp_path):
    line = "añb→c\n"
    (tmp_path / "clean").write_bytes((line * 20).encode())
    (tmp_path / "windows").write_bytes((line * 20).replace("\n", "\r\n").encode("utf-8-sig"))
    for name in ("clean", "windows"):
        assert train("--text", tmp_path / name, "--steps", 200, "--sample", 24).stdout == line * 4 + "\n"


def test_mistakes_are_explained(train, tmp_path):
    for name, content in {
        "short": b"abc",
        "binary": b"ab\xffcd" * 9,
        "empty": b"",
        "other": b"xyz" * 9,
    }.items():
        (tmp_path / name).write_bytes(content)
    saved = ["--checkpoint", tmp_path / "saved"]
    train("--steps", 1, *saved)
    before = (tmp_path / "saved").read_bytes()
    for words, status, message in [
        (["--text", tmp_path / "absent"], 1, "absent: No such file"),
        (["--text", tmp_path], 1, "Is a directory"),
        (["--text", tmp_path / "short"], 1, "more characters than the context"),
        (["--text", tmp_path / "binary"], 1, "not UTF-8"),
        (["--text", tmp_path / "empty"], 1, "it is empty"),
        (["--text", tmp_path / "other", *saved], 1, "not trained on the characters"),
        (["--width", 32, *saved], 1, '"symbols" is f32[45,16], but its slot holds f32[45,32]'),
        (["--layers", 0, *saved], 1, "more layers"),
        (["--layers", 2, *saved], 1, 'no tensor named "layer1.scale1"'),
        (["--checkpoint", tmp_path / "short"], 1, "short: "),
        (["--checkpoint", tmp_path / "absent/saved"], 1, "absent/saved: "),
        (["--width", 20], 2, "multiple of 16"),
        (["--steps", "many"], 2, "--steps takes a whole number"),
        (["--rate", "nan"], 2, "--rate takes a number"),
    ]:
        assert message in train(*words, status=status).stderr
    assert (tmp_path / "saved").read_bytes() == before


# Optimisers


class Optimizer:
    def __init__(self, ops, method, weights, *settings):
        self.ops, self.pointer, self.slots = ops, c_void_p(), (c_void_p * len(weights))()
        settings = [setting if isinstance(setting, bool) else c_double(setting) for setting in settings]
        assert getattr(ops.c, f"lz_{method}_new")(len(weights), *settings, byref(self.pointer)) == 0
        ops.set_all(self.slots, weights)

    def __del__(self):
        self.ops.set_all(self.slots, [None] * len(self.slots))
        self.ops.c.lz_optimizer_free(self.pointer)

    def step(self, rate, gradients):
        self.ops.optimizer_step(self.pointer.value, rate, self.slots, gradients)
        self.ops.barrier()

    def weights(self):
        for pointer in self.slots:
            self.ops.c.lz_keep(c_void_p(pointer))
        return [Tensor(self.ops, pointer, []) for pointer in self.slots]


@pytest.mark.parametrize(
    ("method", "settings", "theirs"),
    [
        ("sgd", (0, False, 0), torch.optim.SGD),
        ("sgd", (0.9, False, 0.1), lambda w: torch.optim.SGD(w, momentum=0.9, weight_decay=0.1)),
        ("sgd", (0.5, True, 0), lambda w: torch.optim.SGD(w, momentum=0.5, nesterov=True)),
        ("adamw", (0.9, 0.999, 1e-8, 0.01), torch.optim.AdamW),
        ("adamw", (0, 0.5, 0.1, 0), lambda w: torch.optim.AdamW(w, 1, (0.0, 0.5), 0.1, 0)),
    ],
)
def test_an_optimizer_follows_pytorch(ops, rng, method, settings, theirs):
    def draw():
        return [
            sample(rng, *kind) for kind in (("f8", (3, 5)), ("f4", 40), ("c16", 3), ("f8", ()), ("f4", 0))
        ]

    start = draw()
    ours, wanted = Optimizer(ops, method, start, *settings), [torch.tensor(x) for x in start]
    theirs = theirs(wanted)
    for rate in (0.1, 0.03, 0, 0.2, 0.1):
        gradients = draw()
        ours.step(rate, gradients)
        theirs.param_groups[0]["lr"] = rate
        for weight, gradient in zip(wanted, gradients, strict=True):
            weight.grad = torch.tensor(gradient)
        theirs.step()
    for got, want in zip(ours.weights(), wanted, strict=True):
        tolerance = 1e-5 if got.dtype == np.float32 else 1e-12
        np.testing.assert_allclose(got.numpy(), want.numpy(), rtol=tolerance, atol=tolerance, strict=True)


def test_a_checkpoint_is_plain_safetensors_with_wide_moments(ops, tmp_path):
    weights = [np.ones(2, BFLOAT16)]
    optimizer = Optimizer(ops, "adamw", weights, 0.75, 0.5, 0, 0)
    optimizer.step(0.25, [np.array([2, -4], BFLOAT16)])
    names = (c_char_p * 1)(b'a "weight"')
    ops.checkpoint_write(str(tmp_path / "saved"), names, optimizer.weights(), optimizer.pointer.value)
    found = {name: (x.dtype, x.tolist()) for name, x in load_file(tmp_path / "saved").items()}
    assert found == {
        'a "weight"': (BFLOAT16, [0.75, 1.25]),
        'a "weight".moment1': (np.float32, [0.5, -1]),
        'a "weight".moment2': (np.float32, [2, 8]),
    }
