#!/usr/bin/env python3
"""Times training under gpucheck against a build with the checks compiled out (-DGPUCHECK_CHECKS=OFF)."""

import argparse
import statistics
import subprocess
from pathlib import Path

STEPS_PER_EPOCH = 469


def median_seconds(commands: list[list[str]], rounds: int) -> list[tuple[float, float]]:
    """For each command, the time from a cold start and the time once warm. The commands take turns."""
    timings: list[list[list[float]]] = [[] for _ in commands]
    for _ in range(rounds):
        for command, own in zip(commands, timings, strict=True):
            done = subprocess.run(command, capture_output=True, text=True, check=False)
            if done.returncode != 0:
                raise SystemExit(f"{' '.join(command)} failed:\n{done.stderr}")
            own.append([float(word) for word in done.stdout.split()])
    return [(statistics.median(run[0] for run in own), statistics.median(run[1] for run in own)) for own in timings]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checked", type=Path, help="the usual build folder")
    parser.add_argument("unchecked", type=Path, help="a build folder with the checks compiled out")
    parser.add_argument("--data", default="/usr/share/datasets/fashion-mnist")
    parser.add_argument("--epochs", type=int, default=10)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()

    for net in ("mlp", "lenet"):
        words = ["steps", net, arguments.data, str(arguments.epochs * STEPS_PER_EPOCH)]
        checked = [str(arguments.checked / "bin/gpucheck"), str(arguments.checked / "bin/nn_bench"), *words]
        unchecked = [str(arguments.unchecked / "bin/nn_bench"), *words]
        on, off = median_seconds([checked, unchecked], arguments.rounds)
        for phase, with_checks, without in zip(("first", "later"), on, off, strict=True):
            print(f"{net:6} {phase} {arguments.epochs} epochs: {with_checks:.3f} s checked,", end=" ")
            print(f"{without:.3f} s unchecked ({with_checks / without:.3f}x)")


if __name__ == "__main__":
    main()
