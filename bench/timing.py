"""Times one program on XLA, on Lazuli and, where it has an operator for the job, on PyTorch."""

import json
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import numpy as np
import torch
from torch.nn import functional

SECONDS = 0.4
# A gradient through ReLU or max jumps when rounding moves a value across the kink.
KINKED = {"mlp_train", "cnn_train"}


def median_ms(call: Callable[[], Any]) -> float:
    call()
    times: list[float] = []
    while len(times) < 5 or sum(times) < SECONDS:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return statistics.median(times) * 1e3


def time_xla(lowered: Any, arguments: Any) -> tuple[dict[str, float], list[np.ndarray]]:
    start = time.perf_counter()
    compiled = lowered.compile()
    compile_ms = (time.perf_counter() - start) * 1e3
    arguments = jax.device_put(arguments)
    figures = {
        "xla_compile": compile_ms,
        "xla_run": median_ms(lambda: jax.block_until_ready(compiled(*arguments))),
        "xla_bytes": compiled.memory_analysis().temp_size_in_bytes,
    }
    return figures, [np.asarray(result) for result in jax.tree.leaves(compiled(*arguments))]


def time_lazuli(command: Path, text: str, arguments: Any) -> tuple[dict[str, float], list[np.ndarray]]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        words = [command, "bench", "-", "--json", "--no-cache", f"--seconds={SECONDS}"]
        for index, leaf in enumerate(jax.tree.leaves(arguments)):
            np.save(folder / f"{index}.npy", leaf)
            words += ["--input", folder / f"{index}.npy"]
        words += ["--output-dir", folder / "out"]
        report = json.loads(subprocess.check_output(list(map(str, words)), input=text, text=True))
        results = [np.load(file) for file in sorted((folder / "out").iterdir(), key=lambda f: int(f.stem))]
    if report["portable_kernels"]:
        raise ValueError("kernels ran on the portable executor")
    figures = {"compile": report["compile_ms"], "run": report["run_ms"], "bytes": report["temporary_bytes"]}
    return figures, results


def torch_attention(q: Any, k: Any, v: Any) -> Callable[[], Any]:
    q, k, v = (x.transpose(1, 2) for x in (q, k, v))
    return lambda: functional.scaled_dot_product_attention(q, k, v, is_causal=True)


def torch_resnet_block(x: Any, w1: Any, w2: Any, scale: Any, shift: Any) -> Callable[[], Any]:
    x, scale, shift = x.permute(0, 3, 1, 2), scale[:, None, None], shift[:, None, None]
    w1, w2 = (w.permute(3, 2, 0, 1).contiguous(memory_format=torch.channels_last) for w in (w1, w2))

    def block() -> Any:
        y = functional.conv2d(x, w1, padding=1).mul_(scale).add_(shift).relu_()
        return functional.conv2d(y, w2, padding=1).mul_(scale).add_(shift).add_(x).relu_()

    return block


TORCH: dict[str, Callable[..., Callable[[], Any]]] = {
    "matmul": lambda a, b: lambda: a @ b,
    "attention": torch_attention,
    "resnet_block": torch_resnet_block,
    "argsort": lambda x: lambda: x.argsort(stable=True),
    "top_k": lambda x: lambda: x.topk(40),
    "cumsum": lambda x: lambda: x.cumsum(1),
}


def require_agreement(name: str, got: list[np.ndarray], want: list[np.ndarray]) -> None:
    for index, (a, b) in enumerate(zip(got, want, strict=True)):
        limit = 0 if b.dtype.kind != "f" else 1e-2 if name in KINKED and b.ndim else 1e-4
        wide = b.astype(np.float64)
        if a.shape != b.shape or not np.linalg.norm(a - wide) <= limit * np.linalg.norm(wide):
            raise ValueError(f"{name}: result {index} differs from XLA's")


def time_all(command: Path, name: str, function: Any, arguments: Any) -> dict[str, float]:
    jax.clear_caches()
    lowered = jax.jit(function, keep_unused=True).lower(*arguments)
    theirs, want = time_xla(lowered, arguments)
    ours, got = time_lazuli(command, lowered.as_text(), arguments)
    require_agreement(name, got, want)
    figures = {**theirs, **ours}
    figures["compile_ratio"] = theirs["xla_compile"] / ours["compile"]
    figures["run_ratio"] = theirs["xla_run"] / ours["run"]
    if name in TORCH:
        figures["torch_run"] = median_ms(TORCH[name](*map(torch.from_numpy, arguments)))
        figures["torch_ratio"] = figures["torch_run"] / ours["run"]
    return figures
