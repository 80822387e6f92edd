import hashlib
from concurrent.futures import ThreadPoolExecutor

import cupy as cp
import numpy as np


def work(seed):
    with cp.cuda.Stream(non_blocking=True):
        matrix = cp.asarray(np.random.default_rng(seed).standard_normal((65, 65), np.float32))
        results = [matrix @ matrix, cp.sort(matrix.ravel()), matrix[matrix > 0], matrix.sum(0), cp.fft.fft(matrix)]
        return hashlib.sha256(b"".join(result.get().tobytes() for result in results)).hexdigest()[:16]


with ThreadPoolExecutor(2) as threads:
    print("results", work(0), *threads.map(work, range(1, 5)))

with cp.cuda.Stream(non_blocking=True) as stream:
    values = cp.ones(1001, cp.float32)
    values += values * 2
    stream.begin_capture()
    values += values * 2
    graph = stream.end_capture()
    graph.launch()
    print("graph", values.get()[-1])
