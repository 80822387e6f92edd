# Every step's graph is kept, until PyTorch's own limit is reached. The twin recovers from one failure.
# expect: cuda-error
import contextlib
import sys

import torch

torch.cuda.set_per_process_memory_fraction(2**29 / torch.cuda.mem_get_info()[1])
weights = torch.ones(2**22, device="cuda", requires_grad=True)
with contextlib.suppress(torch.OutOfMemoryError):
    torch.zeros(2**30, device="cuda")
losses = []
for _ in range(100):
    loss = weights.exp().sum()  # <- stack
    losses.append(loss.detach() if "fixed" in sys.argv else loss)
