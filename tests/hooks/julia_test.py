"""Julia's frames, on the stand-in driver. Usage: julia_test.py GPUCHECK DRIVER JULIA"""

import json
import os
import signal
import subprocess
import sys
import tempfile
import textwrap
import unittest
from pathlib import Path
from typing import Any

COMMAND, DRIVER, JULIA = sys.argv[1:4]
PRELUDE = f'using LinearAlgebra; include(raw"{Path(__file__).with_name("device.jl")}")\n'


class Run:
    def __init__(self, source: str) -> None:
        self.lines = (PRELUDE + textwrap.dedent(source)).splitlines()
        with tempfile.TemporaryDirectory() as folder:
            self.script, report = Path(folder, "program.jl").resolve(), Path(folder, "report.json")
            self.script.write_text("\n".join(self.lines), encoding="utf-8")
            julia = [JULIA, "--startup-file=no", "--threads=2", str(self.script)]
            ended = subprocess.run(
                [COMMAND, "--trace=none", f"--json={report}", *julia],
                env=os.environ | {"STAND_IN_DRIVER": DRIVER, "JULIA_DEPOT_PATH": f"{folder}/.julia:"},
                capture_output=True,
                text=True,
                cwd=folder,
                timeout=300,
            )
            self.status, self.stdout, self.stderr = ended.returncode, ended.stdout, ended.stderr
            self.report = json.loads(report.read_text(encoding="utf-8"))
        self.findings = [finding for finding in self.report["findings"] if "cost" not in finding]

    def marks(self, stack: list[dict[str, Any]]) -> list[str]:
        """The function and the comment of each of the program's lines in a stack, innermost first."""
        own = [frame for frame in stack if frame.get("file") == str(self.script)]
        return [f"{frame['function']}: {self.lines[frame['line'] - 1].partition('# ')[2]}" for frame in own]


class Julia(unittest.TestCase):
    def test_each_call_has_its_functions_and_lines(self) -> None:
        run = Run("""
            @inline größe(array) = download(array)  # inlined
            @noinline function fetch!(array)
                größe(array)  # compiled
            end
            fresh = device_array(16)  # allocation
            fetch!(fresh)  # first
            fetch!(fresh)  # second
            for _ in 1:3
                fetch!(fresh)  # loop
            end
            foreach(fetch!, [fresh])  # through Base
            @show length(fetch!(fresh))  # through a macro
            work() = fetch!(fresh)  # task
            wait(Threads.@spawn Base.invokelatest(work))  # spawned
            free(fresh)
        """)
        stacks = [run.marks(finding["stack"]) for finding in run.findings]
        marks = ["first", "second", "loop", "through Base", "through a macro"]
        callers = [f"top-level scope: {mark}" for mark in marks]
        expected = [["größe: inlined", "fetch!: compiled", caller] for caller in [*callers, "work: task"]]
        self.assertEqual([stack[:3] for stack in stacks], expected, run.stderr)
        self.assertEqual([finding["count"] for finding in run.findings], [1, 1, 3, 1, 1, 1])
        self.assertEqual(run.marks(run.findings[0]["allocated_at"]), ["top-level scope: allocation"])

    def test_gemv_on_a_device_pointer_is_reported_at_the_users_line(self) -> None:
        call = "BLAS.gemv!('N', 1f0, weights, ones(Float32, side), 0f0, zeros(Float32, side))  # product"
        in_function = f"predict(weights, side) = {call}\npredict(weights, side)  # call"
        for side, source, expected in (
            (8, in_function, ["predict: product", "top-level scope: call"]),
            (2048, call, ["top-level scope: product"]),  # which BLAS shares among its threads
        ):
            with self.subTest(side=side):
                weights = "weights = upload(ones(Float32, side, side))  # allocation"
                run = Run(f"BLAS.set_num_threads(4); side = {side}\n{weights}\n{source}")
                (finding,) = run.findings
                self.assertEqual((finding["check"], run.marks(finding["stack"])), ("host-access", expected), run.stderr)
                self.assertEqual(run.marks(finding["allocated_at"]), ["top-level scope: allocation"])
                self.assertRegex(run.stderr, r"gemv! \(\d+ library frames\)\n +#0 [a-z -]+ program.jl:4")
                self.assertEqual(run.status, 128 + signal.SIGSEGV)

    def test_a_correct_program_is_quiet_while_threads_collect_garbage(self) -> None:
        # Julia stops its threads for the collector with faults of its own, and finalizers call the driver.
        run = Run("""
            const one_at_a_time = Threads.SpinLock()  # the stand-in is not thread-safe
            function predict(step)
                weights = @lock one_at_a_time upload(fill(Float32(step), 64, 64))
                finalizer(array -> @lock(one_at_a_time, free(array)), weights)
                step % 50 == 0 && GC.gc(false)
                host = @lock one_at_a_time download(weights)
                return sum(BLAS.gemv!('N', 1f0, host, ones(Float32, 64), 0f0, zeros(Float32, 64)))
            end
            println(sum(task -> Int(fetch(task)), [Threads.@spawn predict(step) for step in 1:200]))
        """)
        self.assertEqual((run.status, run.stdout, run.findings), (0, f"{64 * 64 * 20100}\n", []), run.stderr)
        self.assertNotIn("Julia frames", run.stderr)


if not Path(JULIA).is_file():
    print("skipped: there is no julia; name one in the CMake variable GPUCHECK_TEST_JULIA")
    sys.exit(77)
unittest.main(argv=sys.argv[:1])
