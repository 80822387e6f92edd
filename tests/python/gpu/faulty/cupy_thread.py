# expect: uninit-read
import sys
import threading

import cupy as cp

allocate = cp.zeros if "fixed" in sys.argv else cp.empty


def accumulate():
    cp.zeros(1000, cp.float32)
    with cp.cuda.Stream.null:
        total = allocate(1000, cp.float32)  # <- allocated_at
        total += 1  # <- stack
        print(total.get().sum())


thread = threading.Thread(target=accumulate)
thread.start()
thread.join()
