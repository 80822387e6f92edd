import re
import signal
import unittest

from checked import Run


class Frames(unittest.TestCase):
    def test_each_stack_has_its_lines(self):
        run = Run("""
            from emulated import Buffer
            def fetch(buffer):
                buffer.download()  # fetch
            def steps(buffer):
                yield fetch(buffer)  # generator
            buffer = Buffer()  # allocation
            for _ in steps(buffer):  # loop
                pass
        """)
        (finding,) = run.findings
        self.assertEqual(run.marks(finding["stack"]), ["fetch", "generator", "loop"])
        self.assertEqual(run.marks(finding["allocated_at"]), ["allocation"])

    def test_native_frames_lie_between_the_python_frames(self):
        run = Run("""
            import ctypes
            from emulated import Buffer
            @ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)
            def compare(left, right):
                Buffer().download()
                return 0
            def order():
                ctypes.CDLL(None).qsort(ctypes.create_string_buffer(2), 2, 1, compare)
            order()
        """)
        names = " ".join(frame.get("function") or "?" for frame in run.findings[0]["stack"])
        self.assertRegex(names, r"ffi_call .*download compare .*qsort.* ffi_call .*order <module>")

    def test_a_line_is_one_site_however_hot_it_gets(self):
        run = Run("""
            from emulated import Buffer
            for _ in range(300):
                Buffer().download()  # first
                Buffer().download()  # second
        """)
        self.assertEqual(run.places(), ["first", "second"])
        self.assertEqual([finding["count"] for finding in run.findings], [300, 300])

    def test_a_hot_constructor_keeps_its_callers(self):
        # The interpreter then puts a frame of its own between the two, whose code is immortal.
        run = Run("""
            from emulated import Buffer
            class Reader:
                def __init__(self):
                    Buffer().download()  # constructor
            def work():
                for _ in range(300):
                    Reader()  # loop
            work()  # top
        """)
        (finding,) = run.findings
        self.assertEqual((run.marks(finding["stack"]), finding["count"]), (["constructor", "loop", "top"], 300))

    def test_code_at_the_address_of_freed_code_is_told_apart(self):
        run = Run("""
            from emulated import Buffer
            addresses = set()
            for number in range(20):
                code = compile("Buffer().download()", f"cell{number}", "exec")
                addresses.add(id(code))
                exec(code)
                del code
            assert len(addresses) < 20
        """)
        files = [frame.get("file") or "" for finding in run.findings for frame in finding["stack"]]
        self.assertEqual([file for file in files if file.startswith("cell")], [f"cell{n}" for n in range(20)])
        self.assertEqual(run.status, 0, run.stderr)

    def test_names_need_not_be_ascii(self):
        source = """
            from emulated import Buffer
            def größe():
                Buffer().download()  # inner
            def 读取():
                größe()  # outer
            读取()  # top
        """
        run = Run(source, name="😀 é.py")
        self.assertEqual(run.marks(run.findings[0]["stack"]), ["inner", "outer", "top"])
        self.assertLessEqual({"größe", "读取"}, {frame.get("function") for frame in run.findings[0]["stack"]})

    def test_threads_have_their_own_frames(self):
        run = Run("""
            import threading
            from emulated import Buffer
            def first(buffer):
                for _ in range(500): buffer.download()  # first
            def second(buffer):
                for _ in range(500): buffer.download()  # second
            threads = [threading.Thread(target=work, args=[Buffer()]) for work in (first, second, first, second)]
            for thread in threads: thread.start()
            for thread in threads: thread.join()
        """)
        self.assertCountEqual(run.places(), ["first", "second"])
        self.assertEqual([finding["count"] for finding in run.findings], [1000, 1000])

    def test_a_crash_names_its_line(self):
        run = Run("""
            import ctypes, faulthandler
            from emulated import Buffer
            faulthandler.enable()
            buffer = Buffer()
            ctypes.string_at(buffer.address, 64)  # read
        """)
        self.assertEqual((run.findings[0]["check"], run.places()), ("host-access", ["read"]))
        self.assertEqual(run.status, 128 + signal.SIGSEGV)

    def test_the_text_folds_library_frames_and_quotes_the_line(self):
        run = Run("""
            import ctypes, emulated, functools, runpy
            buffer = emulated.Buffer()
            host = ctypes.create_string_buffer(64)
            fetch = lambda _: emulated.api.copying(emulated.device, host, buffer.address, 64, emulated.DOWNLOAD, None)
            functools.singledispatch(fetch)(0)
        """)
        numbered = re.findall(r"#\d+ (.*)", run.stderr.partition("allocated")[0])
        self.assertEqual(numbered, ["<lambda> program.py:5", "<module> program.py:6"], run.stderr)
        self.assertIn("5 | fetch = lambda", run.stderr)
        self.assertRegex(run.stderr, r"wrapper \(\d+ library frames?\)")


class Processes(unittest.TestCase):
    def test_a_program_with_no_gpu_is_unchanged(self):
        run = Run("""
            import hashlib, json, sqlite3, sys, zlib
            print(json.dumps(sqlite3.connect(":memory:").execute("select 6 * 7").fetchone()))
            sys.exit(3)
        """)
        self.assertEqual((run.status, run.stdout, run.findings), (3, "[42]\n", []))
        self.assertEqual(run.report["coverage"]["notes"], [])

    def test_children_are_checked_however_they_start(self):
        run = Run("""
            import multiprocessing, subprocess, sys
            from emulated import Buffer
            def forked():
                Buffer().download()  # fork
            def spawned():
                Buffer().download()  # spawn
            if sys.argv[1:] == ["child"]:
                Buffer().download()  # subprocess
            elif __name__ == "__main__":
                kept = Buffer()
                for method, work in (("fork", forked), ("spawn", spawned)):
                    child = multiprocessing.get_context(method).Process(target=work)
                    child.start()
                    child.join()
                    assert child.exitcode == 0
                subprocess.run([sys.executable, __file__, "child"], check=True)
        """)
        self.assertEqual((run.status, run.places()), (0, ["fork", "spawn", "subprocess"]), run.stderr)

    def test_a_daemon_thread_may_outlive_the_interpreter(self):
        run = Run("""
            import ctypes, threading, emulated
            buffer, zeros, started = emulated.Buffer(), ctypes.create_string_buffer(64), threading.Event()
            def work():
                while True:
                    buffer.upload(zeros)
                    started.set()
            threading.Thread(target=work, daemon=True).start()
            started.wait()
        """)
        self.assertEqual(run.status, 0, run.stderr)
