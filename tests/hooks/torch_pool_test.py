"""PyTorch's own caching allocator, on the stand-in driver.

Usage: torch_pool_test.py GPUCHECK DRIVER CC CXX CUDA_INCLUDE [TORCH...], where each TORCH is the folder `torch` of a
wheel with CUDA. Unpacking the wheel is enough.
"""

import re
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

from reported import Reported

COMMAND, DRIVER, CC, CXX, CUDA_INCLUDE, *TORCHES = sys.argv[1:]
HERE = Path(__file__).resolve().parent


def build(torch: Path, folder: Path) -> str:
    allocator = torch / "lib/libc10_cuda.so"
    cudart = re.findall(rb"libcudart\.so\.\d+", allocator.read_bytes())[0].decode()
    has_new_strings = b"_ZN3c105ErrorC1ENS_14SourceLocationESs" not in (torch / "lib/libc10.so").read_bytes()
    common = [f"-I{CUDA_INCLUDE}", DRIVER, f"-Wl,-rpath,{Path(DRIVER).parent}:{folder}:{torch}/lib"]
    runtime = ["-shared", "-fPIC", f"-Wl,-soname,{cudart},--default-symver", f"{HERE}/torch_runtime.c"]
    subprocess.run([CC, *runtime, *common, "-o", folder / cudart], check=True)
    flags = ["-std=c++20", "-w", f"-D_GLIBCXX_USE_CXX11_ABI={has_new_strings:d}", f"-I{torch}/include"]
    flags += [f"-I{HERE.parents[1]}/sanitizer/include", "-Wl,--no-as-needed,--allow-shlib-undefined"]
    libraries = [f"{folder}/{cudart}", str(allocator), f"{torch}/lib/libc10.so"]
    subprocess.run([CXX, *flags, HERE / "torch_pool.cpp", *libraries, *common, "-o", folder / "subject"], check=True)
    return str(folder / "subject")


class TorchPool(unittest.TestCase):
    def test_each_tensor_is_checked_and_a_graphs_are_left_alone(self) -> None:
        for torch in TORCHES:
            with self.subTest(torch), tempfile.TemporaryDirectory() as folder:
                subject = build(Path(torch).resolve(), Path(folder))
                fixed, faulty = (Reported(COMMAND, subject, twin) for twin in ("fixed", "faulty"))
                self.assertEqual(fixed.checks, [], fixed.stderr)
                self.assertIn("private pools", fixed.notes)
                expected = ["bad-copy", "uninit-download", "use-after-free", "uninit-download"]
                self.assertCountEqual(faulty.checks, expected, faulty.stderr)


if not TORCHES:
    print("skipped: there is no PyTorch; name some in the CMake variable GPUCHECK_TEST_TORCHES")
    sys.exit(77)
unittest.main(argv=sys.argv[:1])
