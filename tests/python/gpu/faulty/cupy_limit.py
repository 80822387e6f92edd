# expect: cuda-error
import sys

import cupy as cp

cp.get_default_memory_pool().set_limit(2**26)
kept = []
for _ in range(4 if "fixed" in sys.argv else 40):
    kept.append(cp.ones(2**20))  # <- stack
