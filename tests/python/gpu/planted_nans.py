#!/usr/bin/env python3
"""Plants ten causes of NaN in real models, and prints what gpucheck and torch.autograd.detect_anomaly name for each.

A tool has named a cause if the line that it gives is the cause's. For a backward pass, that is the forward line.
With --cpu, PyTorch's operations are repeated on the emulated device. That tests this script, and measures nothing.
"""

import argparse
import json
import linecache
import os
import re
import signal
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from run import ENVIRONMENT, HERE, SKIPPED, has_gpu

# Each function of planted_models.py, with a pattern for the line at fault. The slowest come first.
CAUSES = {
    "compiled_entropy": r"p\.log\(\)",
    "half_overflow": r"self\.down_proj\(",
    "no_labels": r"/ is_answer\.sum\(\)",
    "bad_batch": r"from_numpy",
    "root_gradient": r"squares\.sqrt\(\)",
    "half_adam": r"optimizer\.step\(\)",
    "masked_row": r"scores\.softmax",
    "divergence": r"forecast|optimizer\.step\(\)",
    "vae_exponential": r"log_variance\.exp\(\)",
    "negative_variance": r"rsqrt",
}


def execute(command, options):
    """Gives the status and all output."""
    paths = os.pathsep.join([str(HERE.parent), ENVIRONMENT["PYTHONPATH"]])
    variables = {"PYTHONPATH": paths, "HF_HUB_OFFLINE": "1", "TORCHINDUCTOR_COMPILE_THREADS": "1"}
    with tempfile.TemporaryFile("w+", errors="replace") as output:
        with tempfile.TemporaryDirectory(prefix="torchinductor_") as cache:
            environment = os.environ | ENVIRONMENT | variables | {"TORCHINDUCTOR_CACHE_DIR": cache}
            process = subprocess.Popen(command, env=environment, stdout=output, stderr=output, start_new_session=True)
            try:
                status = process.wait(options.timeout)
            except subprocess.TimeoutExpired:
                os.killpg(process.pid, signal.SIGKILL)
                process.wait()
                status = "timed out"
        output.seek(0)
        return status, output.read()


def innermost_line(places):
    """Of (file, line) pairs, innermost first, the first outside PyTorch: its place and its text."""
    for file, line in places:
        if file.endswith(".py") and not re.search(r"-packages/torch/|/torchinductor_|/concurrent/|/threading", file):
            return f"{Path(file).name}:{line}", linecache.getline(file, int(line)).strip()
    return "no line", ""


def under_gpucheck(program, options):
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder, "report.json")
        checker = [options.gpucheck, *options.option, *["--poison=off"] * options.cpu, "--json", report, "--"]
        status, output = execute([*checker, *program, *["mirror"] * options.cpu], options)
        findings = json.loads(report.read_text())["findings"] if report.exists() else []
    alarms = [finding for finding in findings if finding["severity"] != "advice"]
    found = next((alarm for alarm in alarms if alarm["check"] == "non-finite"), None)
    others = [f"also {alarm['check']}" for alarm in alarms if alarm is not found]
    if not found:
        return ", ".join([f"nothing (status {status})", *others]), "", output
    forward = [site["stack"] for site in found.get("sites", []) if "forward pass" in site["text"]]
    frames = [each for frame in (*forward, found["stack"])[0] for each in (*frame.get("compiled_from", []), frame)]
    place, text = innermost_line((frame.get("file", ""), frame.get("line", 0)) for frame in frames)
    step = f"step {found['step']}" if "step" in found else None
    terms = [place, found.get("module_path"), found.get("operator"), step, *others]
    return ", ".join(filter(None, terms)), text, output


def under_anomaly_mode(program, options):
    status, output = execute([*program, "anomaly"], options)
    function = re.search(r"Function '(\w+)' returned nan", output)
    if not function:
        return f"nothing (status {status})", "", output
    forward = output.partition("Traceback of forward call")[2].partition("Traceback (most recent")[0]
    place, text = innermost_line(reversed(re.findall(r'File "(.+)", line (\d+)', forward)))
    return f"{place}, {function[1]}", text, output


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("gpucheck")
    parser.add_argument("causes", nargs="*", default=list(CAUSES))
    parser.add_argument("--option", action="append", default=[], help="for gpucheck, as in --option=--non-finite=all")
    parser.add_argument("--cpu", action="store_true")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    parser.add_argument("--timeout", type=float, default=120, help="seconds for one run")
    parser.add_argument("--log", type=argparse.FileType("w"), default=os.devnull, help="gets all output")
    options = parser.parse_intermixed_args()
    if not options.cpu and not has_gpu():
        print("skipped: there is no GPU")
        return SKIPPED

    tools = {"gpucheck": under_gpucheck, "detect_anomaly": under_anomaly_mode}
    named = dict.fromkeys(tools, 0)
    print(f"| Cause | {' | '.join(tools)} |\n|---|---|---|")
    with ThreadPoolExecutor(options.jobs) as pool:
        started = {}
        for cause in options.causes:
            program = [sys.executable, HERE / "planted_models.py", cause, "cpu" if options.cpu else "cuda"]
            started[cause] = {tool: pool.submit(run, program, options) for tool, run in tools.items()}
        for cause, runs in started.items():
            cells = []
            for tool, run in runs.items():
                said, line, output = run.result()
                is_right = re.search(CAUSES[cause], line) is not None
                named[tool] += is_right
                cells.append(f"{'yes' if is_right else 'no'}: {said}")
                print(f"==== {cause} under {tool}\n{output}", file=options.log, flush=True)
            print(f"| {cause} | {' | '.join(cells)} |", flush=True)
    print(f"| Named, of {len(started)} | {' | '.join(map(str, named.values()))} |")
    return 0 if named["gpucheck"] == len(started) else 1


if __name__ == "__main__":
    sys.exit(main())
