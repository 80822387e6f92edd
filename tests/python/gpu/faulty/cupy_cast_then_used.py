# expect: uninit-read
import sys

import cupy

values = cupy.empty(5000, cupy.float32).astype(cupy.float16)
if "fixed" in sys.argv:
    values[:] = 1
cupy.fmax(values, 0).sum()  # <- stack
cupy.cuda.Device().synchronize()
