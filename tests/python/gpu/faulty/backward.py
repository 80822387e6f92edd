# The gradient is read on PyTorch's own thread, which runs no Python.
# expect: uninit-read
import sys

import torch

allocate = torch.ones_like if "fixed" in sys.argv else torch.empty_like
weights = torch.ones(1000, device="cuda", requires_grad=True)
outputs = weights.exp()
gradient = allocate(outputs)  # <- allocated_at
outputs.backward(gradient)  # <- stack
print(weights.grad.sum().item())
