"""Times a step of examples/train beside the same model in PyTorch."""

import argparse
import csv
import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import torch
import torch.nn.functional as F
from safetensors.torch import load_file

ROOT = Path(__file__).resolve().parents[1]
STORY = ROOT / "examples/train/story.txt"
HEAD_WIDTH, WARM_UP_STEPS, RATE, SEED = 16, 50, 0.01, 1

Weights = dict[str, torch.Tensor]
Log = list[dict[str, float]]


def predict(w: Weights, characters: torch.Tensor) -> torch.Tensor:
    x = F.embedding(characters, w["symbols"]) + w["positions"]
    width = [x.shape[-1]]
    for layer in [
        name.removesuffix("qkv") for name in sorted(w, key=lambda name: (len(name), name)) if "qkv" in name
    ]:
        qkv = F.layer_norm(x, width, w[layer + "scale1"], w[layer + "shift1"]) @ w[layer + "qkv"]
        q, k, v = (part.unflatten(-1, (-1, HEAD_WIDTH)).transpose(1, 2) for part in qkv.chunk(3, -1))
        heads = F.scaled_dot_product_attention(q, k, v, is_causal=True)
        x = x + heads.transpose(1, 2).flatten(2) @ w[layer + "mix"]
        normal = F.layer_norm(x, width, w[layer + "scale2"], w[layer + "shift2"])
        hidden = F.gelu(F.linear(normal, w[layer + "up"].T, w[layer + "up_bias"]), approximate="tanh")
        x = x + hidden @ w[layer + "down"]
    return F.layer_norm(x, width, w["last_scale"], w["last_shift"]) @ w["output"]


def train_in_pytorch(checkpoint: Path, batch: int) -> Iterator[float]:
    """From the example's first weights, with its passages and rates. It yields each step's loss."""
    w = load_file(checkpoint)
    alphabet = w.pop("alphabet").tolist()
    text = torch.tensor([alphabet.index(ord(character)) for character in STORY.read_text()])
    context = len(w["positions"])
    groups = [
        {"params": [x.requires_grad_() for x in w.values() if x.ndim == rank], "weight_decay": decay}
        for rank, decay in ((2, 0.1), (1, 0))
    ]
    optimizer = torch.optim.AdamW(groups, betas=(0.9, 0.99), eps=1e-8, fused=True)
    for step in range(1, 2**31):
        draws = [((SEED << 32) + step * batch + i) * 0x9E3779B97F4A7C15 % 2**64 >> 16 for i in range(batch)]
        starts = torch.tensor([draw % (len(text) - context) for draw in draws])
        passages = text[starts[:, None] + torch.arange(context + 1)]
        for group in optimizer.param_groups:
            group["lr"] = RATE * min(step / WARM_UP_STEPS, (step / WARM_UP_STEPS) ** -0.5)
        loss = F.cross_entropy(predict(w, passages[:, :-1]).flatten(0, 1), passages[:, 1:].flatten())
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        yield loss.item()


def train_in_lazuli(build: Path, steps: int, *flags: object) -> Log:
    """The rows of the example's log."""
    with tempfile.NamedTemporaryFile("r") as log:
        words = [build / "examples/train", "--steps", steps, "--sample", 0, "--log", log.name, *flags]
        done = subprocess.run(list(map(str, words)), capture_output=True, text=True)
        if done.returncode:
            raise SystemExit(done.stderr)
        return [{key: float(value) for key, value in row.items()} for row in csv.DictReader(log)]


def time_pytorch(checkpoint: Path, batch: int, steps: int) -> Log:
    losses, log = train_in_pytorch(checkpoint, batch), []
    for _ in range(steps):
        began = time.perf_counter()
        log.append({"loss": next(losses), "ms": (time.perf_counter() - began) * 1e3})
    return log


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=ROOT / "build")
    parser.add_argument("--steps", type=int, default=50)
    parser.add_argument(
        "--rounds", type=int, default=3, help="the two take turns, and the best of each counts"
    )
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    for name, default in {"batch": 16, "context": 64, "width": 64, "layers": 2}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    options = parser.parse_args()
    flags = [f"--{name}={getattr(options, name)}" for name in ("batch", "context", "width", "layers")]
    os.environ["LAZULI_THREADS"] = str(options.threads)
    torch.set_num_threads(options.threads)

    ours, theirs = [], []
    with tempfile.TemporaryDirectory() as folder:
        first = Path(folder) / "first.safetensors"
        train_in_lazuli(options.build, 0, "--checkpoint", first, *flags)
        for _ in range(options.rounds):
            ours.append(train_in_lazuli(options.build, options.steps, *flags))
            theirs.append(time_pytorch(first, options.batch, options.steps))

    our_ms, their_ms = (
        min(statistics.median(row["ms"] for row in log) for log in logs) for logs in (ours, theirs)
    )
    apart = max(abs(a["loss"] - b["loss"]) for a, b in zip(ours[0], theirs[0], strict=True))
    print(f"Lazuli   {our_ms:7.2f} ms a step")
    print(f"PyTorch  {their_ms:7.2f} ms a step")
    print(f"Lazuli is {their_ms / our_ms:.2f} times as fast, on {options.threads} threads")
    print(f"over {options.steps} steps, the losses differ by at most {apart:.1e}")


if __name__ == "__main__":
    main()
