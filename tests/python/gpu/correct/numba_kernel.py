import numpy as np
from numba import cuda


@cuda.jit
def square(result, values):
    i = cuda.grid(1)
    if i < values.size:
        result[i] = values[i] * values[i]


values = cuda.to_device(np.arange(1000, dtype=np.float32))
result = cuda.device_array_like(values)
square[8, 128](result, values)
print("sum", result.copy_to_host().sum())
