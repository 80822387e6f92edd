import importlib.util
import unittest

from checked import Run


def needs(module):
    return unittest.skipUnless(importlib.util.find_spec(module), f"there is no {module}")


@needs("numpy")
class NumPy(unittest.TestCase):
    def test_an_empty_array_of_any_size_names_its_line(self):
        run = Run("""
            import numpy as np
            from emulated import upload
            np.ones(20)  # leaves a written block in NumPy's cache
            upload(np.empty(20))  # cached
            upload(np.empty(3, np.int32))  # tiny
            upload(np.empty(5000, np.float16))  # medium
            upload(np.empty(20 << 20, np.uint8))  # large
        """)
        self.assertEqual({finding["check"] for finding in run.findings}, {"uninit-upload"})
        self.assertEqual(run.places("allocated_at"), ["cached", "tiny", "medium", "large"])

    def test_a_small_array_names_its_line_among_many_larger_ones(self):
        run = Run("""
            import numpy as np
            from emulated import upload
            held = [np.empty(100) for _ in range(20000)]
            upload(np.empty(20))  # small
            upload(np.empty(3, np.int32))  # tiny
        """)
        self.assertEqual(run.places("allocated_at"), ["small", "tiny"])

    def test_a_copy_past_a_small_array_is_found_among_many_larger_ones(self):
        run = Run("""
            import numpy as np
            from emulated import Buffer
            held = [np.empty(100) for _ in range(20000)]
            short = np.ones(20, np.float32)
            Buffer(80).upload(short.ctypes.data)
            Buffer(160).upload(short.ctypes.data)  # as doubles
        """)
        self.assertEqual(([finding["check"] for finding in run.findings], run.places()), (["bad-copy"], ["as doubles"]))

    def test_a_product_on_many_threads_names_the_line_that_called_it(self):
        source = """
            import ctypes, numpy as np
            from emulated import Buffer
            buffer = Buffer(8 << 20)
            weights = np.ctypeslib.as_array(ctypes.cast(buffer.address, ctypes.POINTER(ctypes.c_double)), (1024, 1024))
            weights @ np.ones(1024)  # product
        """
        run = Run(source, environment={"OPENBLAS_NUM_THREADS": "4"})
        self.assertEqual(([finding["check"] for finding in run.findings], run.places()), (["host-access"], ["product"]))

    def test_poison_survives_narrowing_without_a_warning(self):
        source = """
            import warnings, numpy as np
            from emulated import upload
            warnings.simplefilter("error")
            values = np.empty((4, 5)).astype(np.float32)  # made
            upload(values)  # sent
        """
        for seed in ("0", "6", "881"):
            run = Run(source, environment={"GPUCHECK_SEED": seed})
            self.assertEqual((run.places(), run.places("allocated_at")), (["sent"], ["made"]), run.stderr)

    def test_arrays_of_other_threads_are_covered(self):
        run = Run("""
            import threading, numpy as np
            from emulated import upload
            def work():
                np.ones(20)
                upload(np.empty(20))  # thread
            threading.Thread(target=work).start()
        """)
        self.assertEqual(run.places("allocated_at"), ["thread"])

    def test_written_arrays_are_quiet(self):
        run = Run("""
            import numpy as np
            from emulated import upload
            random = np.random.default_rng(0)
            for size in (1, 20, 5000):
                np.empty(size)
                grown = np.zeros(size)
                grown.resize(3 * size, refcheck=False)
                for array in (np.zeros(size), np.full(size, np.nan), random.random(size), grown):
                    upload(array)
                    upload(array.astype(np.float32))
            upload(random.integers(1 << 32, size=1 << 20, dtype=np.uint32))
        """)
        self.assertEqual((run.status, run.findings, run.report["coverage"]["uploads"]), (0, [], 25), run.stderr)
        self.assertEqual(run.report["coverage"]["notes"], [])

    def test_untouched_gigabytes_stay_uncommitted(self):
        run = Run("""
            import resource, numpy as np
            peak = lambda: resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10
            before = peak()
            arrays = [np.empty(1 << 29, np.uint8) for _ in range(8)]
            print(peak() - before)
        """)
        self.assertLess(int(run.stdout), 64)


@needs("torch")
class PyTorch(unittest.TestCase):
    def test_an_empty_tensor_names_its_line(self):
        run = Run("""
            import torch
            from emulated import upload
            upload(torch.ones(100) + torch.zeros(100))
            upload(torch.empty(100))  # empty
        """)
        self.assertEqual(run.places("allocated_at"), ["empty"], run.stderr)
