#!/usr/bin/env python3
"""Times warm training steps under gpucheck, against the same program without it."""

import argparse
import time
from pathlib import Path
from statistics import mean, median

from timing import Server, add_arguments, take_turns, warm_timer


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checked", type=Path, help="the usual build folder")
    parser.add_argument("unchecked", type=Path, nargs="?", help="another, such as one with the checks compiled out")
    parser.add_argument("--warm", type=float, default=2, help="seconds in which gpucheck spends its starting credit")
    add_arguments(parser)
    parser.set_defaults(rounds=25)
    arguments = parser.parse_args()
    checked = Server(arguments.checked / "bin/gpucheck", arguments.checked / "bin/nn_bench", "serve")
    unchecked = Server((arguments.unchecked or arguments.checked) / "bin/nn_bench", "serve")
    for case in arguments.cases:
        timers = {"on": warm_timer(checked, case), "off": warm_timer(unchecked, case)}
        warm_at = time.monotonic() + arguments.warm
        while time.monotonic() < warm_at:
            timers["on"]()
        seconds = take_turns(timers, arguments.rounds)
        if len(seconds) != 2:
            raise SystemExit(f"nn_bench failed on {case}.")
        on, off = seconds.values()
        # The engine spends its budget in bursts, which a median alone would hide.
        print(
            f"{case:12} {mean(on) / mean(off):.3f}x, or {median(on) / median(off):.3f}x by medians:",
            f"{mean(on) * 1e6:.1f} microseconds a step checked, {mean(off) * 1e6:.1f} unchecked",
            flush=True,
        )
    checked.requests.close()  # Its report follows.
    return checked.process.wait()


if __name__ == "__main__":
    raise SystemExit(main())
