"""The engine beside fork, exec, dlclose, signal handlers and other preloaded libraries.

Usage: robustness_test.py GPUCHECK FIXTURE_FOLDER STAND_IN_DRIVER [TEST...]
"""

import ctypes.util
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
import unittest
from pathlib import Path

GPUCHECK, FIXTURES, DRIVER = (Path(argument).absolute() for argument in sys.argv[1:4])
ENGINE = GPUCHECK.parent.parent / "lib/libgpucheck.so"
needs_cuda = unittest.skipUnless(b"cuMemAlloc_v2" in ENGINE.read_bytes(), "built without CUDA")


class Preloaded(unittest.TestCase):
    door = "preloaded"
    launcher = [GPUCHECK]

    def setUp(self):
        self.folder = Path(tempfile.mkdtemp())
        self.addCleanup(shutil.rmtree, self.folder)
        (self.folder / "libcuda.so.1").symlink_to(DRIVER)
        (self.folder / "tmp").mkdir()

    def run_command(self, command, status, options="--trace=none", **variables):
        environment = os.environ | variables | {"GPUCHECK_OPTIONS": f"--json report.json {options}"}
        environment |= {"LD_LIBRARY_PATH": f"{ENGINE.parent}:{self.folder}:{FIXTURES}", "TMPDIR": f"{self.folder}/tmp"}
        done = subprocess.run(command, env=environment, cwd=self.folder, capture_output=True, text=True, timeout=300)
        self.out, self.err = done.stdout, done.stderr
        self.assertEqual(done.returncode, status, self.err)
        # The reader of a linked program tidies up after the program has gone.
        deadline = time.monotonic() + 30
        while any((self.folder / "tmp").iterdir()):
            self.assertLess(time.monotonic(), deadline, "temporary files were left")
            time.sleep(0.01)
        report = json.loads((self.folder / "report.json").read_text())
        self.findings = [finding for finding in report["findings"] if finding["severity"] != "advice"]
        self.coverage = report["coverage"]
        self.notes = " ".join(self.coverage["notes"])

    def check(self, steps, status, *expected, subject="subject", **variables):
        """Runs the steps, and compares the findings, each as its check and its buffer's name."""
        self.run_command([*self.launcher, FIXTURES / f"{self.door}_{subject}", *steps.split()], status, **variables)
        found = {f"{each['check']} {each.get('buffer', {}).get('name', '')}".strip() for each in self.findings}
        self.assertEqual(found, set(expected), self.err)

    def test_fork_while_other_threads_are_in_hooks(self):
        self.check("fork_among_threads", 1, "uninit-read in a thread", "uninit-read second")
        self.assertEqual(self.out, "done\n")
        self.assertEqual(sum(each["count"] for each in self.findings if each["buffer"]["name"] == "second"), 10)

    def test_a_fault_is_explained_on_a_thread_that_blocks_signals(self):
        steps = "block_all_signals handle_as_strict_c survive_touching_device"
        self.check(steps, 1, "host-access touched", "leak touched")

    def test_a_hook_that_fails_is_counted(self):
        self.check("use_device", 0, options="--strict")
        for options, status in ("", 0), ("--strict", 1):
            self.check("call_hook_without_memory", status, options=options)
            self.assertEqual(self.coverage["calls_unchecked"], 1)
            self.assertIn("Calls that gpucheck failed to check: 1.", self.err)

    @needs_cuda
    def test_device_code_that_does_not_load_is_no_pass(self):
        self.check("allocate_from_driver", 125)
        self.assertEqual(self.coverage["devices_unchecked"], 1)
        self.assertNotIn("no findings", self.err)

    @needs_cuda
    def test_a_thread_that_faults_during_exit_does_not_end_the_process(self):
        self.check("tear_down_under_a_thread allocate_from_driver", 0, options="--trace=none --fail-on=never")

    @needs_cuda
    def test_the_newest_signature_of_a_host_function_is_hooked(self):
        steps = "allocate_from_driver launch_host_function_as_cudart_13_2"
        self.check(steps, 0, options="--trace=none --fail-on=never")
        self.assertNotIn("cuLaunchHostFunc", self.notes)

    @needs_cuda
    def test_no_wrong_free_is_missed_while_the_lock_is_busy(self):
        self.check("free_device_memory_among_threads", 1, "bad-free", options="--trace=none --checks=bad-free")
        self.assertEqual(self.findings[0]["count"], 20000)

    def test_exec(self):
        self.check("fault fail_to_exec run_shell exec other_fault", 1, "uninit-read first", "uninit-read second")

    def test_closed_files(self):
        self.check("fault close_all_files other_fault", 1, "uninit-read first", "uninit-read second")

    def test_a_library_that_replaces_another_is_not_taken_for_it(self):
        self.check("swap_plugins", 1, "uninit-read one", "uninit-read two")
        for finding in self.findings:
            self.assertIn(finding["buffer"]["name"], [frame.get("function") for frame in finding["stack"]])

    @needs_cuda
    def test_a_driver_that_is_unloaded_and_loaded_again(self):
        self.check("probe_for_driver free_twice", 1, "bad-free")

    def test_a_handler_for_stack_overflows(self):
        self.check("use_device handle_on_small_stack survive_stack_overflow fault", 1, "uninit-read first")

    def test_a_handler_with_a_small_stack(self):
        steps = "handle_on_small_stack survive_touching_device fault"
        self.check(steps, 1, "host-access touched", "leak touched", "uninit-read first")

    def test_a_handler_of_strict_c(self):
        steps = "use_device handle_as_strict_c survive_touching_device"
        self.check(steps, 1, "host-access touched", "leak touched")

    def test_a_handler_outlives_a_vfork(self):
        self.check("handle_on_small_stack use_device reset_handlers_in_vfork survive_stack_overflow", 0)

    def expect_host_poison(self, allocator, seen, **arguments):
        self.check("upload_grown", 0, **arguments)
        self.check("upload_unwritten fault", 1, "uninit-read first", *["uninit-upload"] * seen, **arguments)
        self.assertRegex(self.notes, rf"from {'new' if seen else 'malloc'} was not poisoned.*{allocator}")

    def test_other_allocators(self):
        self.check("upload_grown", 0)
        self.assertNotIn("poisoned", self.notes)
        for name in "jemalloc", "tcmalloc_minimal":
            with self.subTest(name):
                library = ctypes.util.find_library(name)
                self.assertIsNotNone(library, f"lib{name} is not installed; run `make deps`")
                self.expect_host_poison(name, self.door == "preloaded", LD_PRELOAD=library)
                self.check("fork_among_threads", 1, "uninit-read in a thread", "uninit-read second", LD_PRELOAD=library)

    def test_address_sanitizer(self):
        asan = {"subject": "subject_asan", "ASAN_OPTIONS": "exitcode=23"}
        self.expect_host_poison("asan", self.door == "preloaded", **asan)
        self.check("fault overrun_heap", 23, "uninit-read first", **asan)
        self.assertIn("AddressSanitizer: heap-buffer-overflow", self.err)
        self.check("touch_device", 23, "host-access touched", **asan)
        self.assertIn("AddressSanitizer: SEGV", self.err)

    def test_an_existing_preload(self):
        for shim in "libshim.so", "libdlsym_shim.so":
            with self.subTest(shim):
                self.check("fault shim_reports", 1, "uninit-read first", LD_PRELOAD=str(FIXTURES / shim))
                self.assertIn("saw some malloc", self.out)

    @needs_cuda
    def test_a_preload_that_wraps_the_driver(self):
        self.check("free_twice_as_if_linked shim_reports", 1, "bad-free", LD_PRELOAD=str(FIXTURES / "libshim.so"))
        self.assertIn(" 1 on the GPU", self.out)

    @needs_cuda
    def test_a_preload_that_wraps_dlsym(self):
        self.check("free_twice shim_reports", 1, "bad-free", LD_PRELOAD=str(FIXTURES / "libdlsym_shim.so"))
        self.assertIn(" 1 on the GPU", self.out)


class Linked(Preloaded):
    door = "linked"
    launcher = []

    def test_a_preload_that_wraps_dlsym(self):
        self.check("use_device", 0, LD_PRELOAD=str(FIXTURES / "libdlsym_shim.so"))
        self.assertIn("may see no CUDA call", self.err)

    def test_an_engine_behind_the_c_library_says_so(self):
        self.check("fault", 1, "uninit-read first", LD_PRELOAD="libc.so.6 libdl.so.2")
        self.assertIn("may see no CUDA call", self.err)

    def test_the_engine_outlives_dlclose(self):
        self.door = "preloaded"
        steps = "load_and_unload_engine other_fault"
        self.check(steps, 1, "uninit-read first", "uninit-read second", ENGINE=str(ENGINE))


unittest.main(argv=sys.argv[:1] + sys.argv[4:])
