import torch
import torch._inductor.config
from repeatable import train
from torch import nn

torch._inductor.config.compile_threads = 1
torch._inductor.config.deterministic = True  # or timing picks the reductions, and with them the last bits
model = nn.Sequential(nn.Linear(100, 256), nn.GELU(), nn.Linear(256, 10)).cuda()
batches = ((torch.randn(64, 100, device="cuda"), torch.randint(10, (64,)).cuda()) for _ in range(5))
train(torch.compile(model), batches)
