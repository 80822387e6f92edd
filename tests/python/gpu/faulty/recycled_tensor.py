# The block still holds the previous tensor's values, so natively this looks right.
# expect: uninit-read
# run: PYTORCH_CUDA_ALLOC_CONF=backend:cudaMallocAsync
# run: PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True
import sys

import torch

allocate = torch.zeros if "fixed" in sys.argv else torch.empty
rows = torch.ones(8, 1000, device="cuda")
torch.zeros(1000, device="cuda")
total = allocate(1000, device="cuda")  # <- allocated_at
for row in rows:
    total += row  # <- stack
print(total.sum().item())
