# The store stays inside the allocator's block, but not inside the tensor.
# expect: out-of-bounds
import sys

import torch
import triton
import triton.language as tl


@triton.jit
def clear(values, count, BLOCK: tl.constexpr):
    index = tl.arange(0, BLOCK)
    tl.store(values + index, 0.0, mask=index < count)


values = torch.empty(100, device="cuda")  # <- allocated_at
clear[(1,)](values, 100 if "fixed" in sys.argv else 128, BLOCK=128)  # <- stack
print(values.sum().item())
