#!/usr/bin/env python3
"""Compares the training core with PyTorch in one run: results after ten steps, steps per second, and convolution.

Both sides use fp32 without TF32, batches of 128, and Fashion-MNIST already on the device. PyTorch gets its fused Adam
and cuDNN's autotuner. Needs torch and safetensors. Without a GPU it compares only the results.
"""

import argparse
import gzip
import statistics
import subprocess
import sys
import tempfile
import time
from collections import OrderedDict
from collections.abc import Callable, Iterator
from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import Tensor, nn

BATCH = 128
NETS = ("mlp", "lenet")
TOLERANCE = 1e-3
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def build(net: str) -> nn.Module:
    layers: OrderedDict[str, nn.Module] = OrderedDict()
    if net == "lenet":
        layers.update(conv1=nn.Conv2d(1, 20, 5), relu1=nn.ReLU(), pool1=nn.MaxPool2d(2))
        layers.update(conv2=nn.Conv2d(20, 50, 5), relu2=nn.ReLU(), pool2=nn.MaxPool2d(2))
    inputs, hidden = (800, 500) if net == "lenet" else (784, 32)
    layers.update(flatten=nn.Flatten(), dense1=nn.Linear(inputs, hidden), relu=nn.ReLU(), dense2=nn.Linear(hidden, 10))
    return nn.Sequential(layers).to(DEVICE)


def read_bytes(path: Path, header: int) -> Tensor:
    return torch.frombuffer(bytearray(gzip.decompress(path.read_bytes())[header:]), dtype=torch.uint8).to(DEVICE)


def median_seconds(work: Callable[[], object], repeats: int) -> float:
    """For one call. The first round is a warm-up."""
    rounds = []
    for _ in range(4):
        torch.cuda.synchronize()
        start = time.perf_counter()
        for _ in range(repeats):
            work()
        torch.cuda.synchronize()
        rounds.append((time.perf_counter() - start) / repeats)
    return statistics.median(rounds[1:])


def recorded(work: Callable[[], object]) -> Callable[[], object]:
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        for _ in range(3):
            work()
    torch.cuda.current_stream().wait_stream(side)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        work()
    replay: Callable[[], object] = graph.replay
    return replay


class Comparison:
    def __init__(self, program: Path, data: Path) -> None:
        self.program = program
        self.data = data
        self.images = read_bytes(data / "train-images-idx3-ubyte.gz", 16).view(-1, 1, 28, 28).float() / 255
        self.labels = read_bytes(data / "train-labels-idx1-ubyte.gz", 8).long()

    def ours(self, *words: object) -> list[float]:
        output = subprocess.run([self.program, *map(str, words)], stdout=subprocess.PIPE, text=True, check=True).stdout
        return [float(word) for word in output.split()]

    def learn(self, model: nn.Module, optimizer: torch.optim.Optimizer, rows: Tensor | slice) -> Tensor:
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(model(self.images[rows]), self.labels[rows])
        loss.backward()
        optimizer.step()
        return loss

    def ten_steps(self, net: str, rule: str) -> bool:
        with tempfile.TemporaryDirectory() as folder:
            our_losses = self.ours("ten", net, self.data, folder, rule)
            model = build(net)
            model.load_state_dict(load_file(f"{folder}/before.safetensors"))
            our_weights = load_file(f"{folder}/after.safetensors", device=DEVICE)
        weights = list(model.parameters())
        optimizer = torch.optim.Adam(weights) if rule == "adam" else torch.optim.SGD(weights, 0.01, 0.9)
        losses = [self.learn(model, optimizer, slice(i * BATCH, (i + 1) * BATCH)).item() for i in range(10)]
        loss_errors = [abs(ours / theirs - 1) for ours, theirs in zip(our_losses, losses, strict=True)]
        weight_errors = [
            ((our_weights[name] - theirs).norm() / theirs.norm()).item() for name, theirs in model.state_dict().items()
        ]
        print(f"{net:6} {rule:5} losses within {max(loss_errors):.1e}, weights within {max(weight_errors):.1e}")
        return all(error < TOLERANCE for error in loss_errors + weight_errors)

    def shuffled_batches(self) -> Iterator[Tensor]:
        while True:
            yield from torch.randperm(len(self.labels), device=DEVICE).split(BATCH)[:-1]

    def pytorch_step_seconds(self, net: str, graph: bool, steps: int) -> float:
        model = build(net)
        optimizer = torch.optim.Adam(model.parameters(), fused=True, capturable=graph)
        batches = self.shuffled_batches()
        if not graph:
            return median_seconds(lambda: self.learn(model, optimizer, next(batches)), steps)
        rows = next(batches).clone()
        replay = recorded(lambda: self.learn(model, optimizer, rows))
        return median_seconds(lambda: (rows.copy_(next(batches)), replay()), steps)

    def speed(self, net: str, steps: int) -> None:
        ours = steps / self.ours("steps", net, self.data, steps)[1]
        eager, graphs = (1 / self.pytorch_step_seconds(net, graph, steps) for graph in (False, True))
        print(f"{net:6} {ours:6.0f}; PyTorch eager {eager:6.0f} ({ours / eager:.2f}x)", end=", ")
        print(f"with CUDA graphs {graphs:6.0f} ({ours / graphs:.2f}x)")

    def convolution(self, channels_in: int, channels_out: int, size: int, side: int, is_first: bool) -> None:
        def cudnn_seconds(layout: torch.memory_format) -> float:
            layer = nn.Conv2d(channels_in, channels_out, size, device=DEVICE).to(memory_format=layout)
            x = torch.randn(BATCH, channels_in, side, side, device=DEVICE).to(memory_format=layout)
            wanted = [*layer.parameters(), *([] if is_first else [x.requires_grad_()])]
            with torch.no_grad():
                gradient = torch.randn_like(layer(x))
            return median_seconds(recorded(lambda: torch.autograd.grad(layer(x), wanted, gradient)), 200)

        ours = self.ours("conv", channels_in, channels_out, size, side, int(is_first))[0]
        cudnn = min(map(cudnn_seconds, (torch.contiguous_format, torch.channels_last)))
        print(f"{channels_in} to {channels_out} channels, {size}x{size} on {side}x{side}:", end=" ")
        print(f"cuBLAS {ours * 1e6:.0f}, cuDNN {cudnn * 1e6:.0f} ({cudnn / ours:.2f}x)")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("nn_bench", type=Path, help="build/bin/nn_bench")
    parser.add_argument("--data", type=Path, default=Path("/usr/share/datasets/fashion-mnist"))
    parser.add_argument("--steps", type=int, default=1000, help="in each timed round")
    arguments = parser.parse_args()
    torch.backends.cuda.matmul.allow_tf32 = False
    torch.backends.cudnn.allow_tf32 = False
    torch.backends.cudnn.benchmark = True
    comparison = Comparison(arguments.nn_bench, arguments.data)

    print(f"PyTorch {torch.__version__} on {torch.cuda.get_device_name() if DEVICE == 'cuda' else 'the CPU'}")
    print("Ten steps from the same weights (relative error):")
    matches = [comparison.ten_steps(net, rule) for net in NETS for rule in ("sgd", "adam")]
    if DEVICE == "cuda":
        print("Steps per second:")
        for net in NETS:
            comparison.speed(net, arguments.steps)
        print("Convolution, forward and backward (microseconds):")
        comparison.convolution(1, 20, 5, 28, is_first=True)
        comparison.convolution(20, 50, 5, 12, is_first=False)
        comparison.convolution(64, 64, 3, 32, is_first=False)
    return 0 if all(matches) else 1


if __name__ == "__main__":
    sys.exit(main())
