# expect: out-of-bounds
import sys

import numpy as np
from numba import cuda


@cuda.jit
def clear(values, count):
    i = cuda.grid(1)
    if i < count:
        values[i] = 0


values = cuda.device_array(1000, np.float32)  # <- allocated_at
clear[8, 128](values, 1000 if "fixed" in sys.argv else 1024)  # <- stack
print(values.copy_to_host().sum())
