# expect: uninit-read
# run: float16 half
# run: float64
# run: int64
# run: bfloat16 product
import sys

import torch

words = sys.argv[1:]
fixed = "fixed" in words
kind = getattr(torch, next((word for word in words if word.startswith(("float", "bfloat", "int"))), "bfloat16"))

for layer in range(12):
    wide = torch.empty(256, 256, device="cuda")
    if "half" in words:
        wide[:128] = 1
    weight = wide.to(kind)
    if fixed or layer != 9:
        weight[128 if "half" in words else 0 :] = 2
    result = weight @ weight if "product" in words else weight.clamp(0, 5).sum()  # <- stack
torch.cuda.synchronize()
