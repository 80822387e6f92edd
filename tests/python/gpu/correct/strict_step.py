"""An ordinary step leaves nothing unchecked, or the gap would make its status 1."""

# options: --strict
import torch
from repeatable import train

model = torch.nn.Sequential(torch.nn.Linear(64, 64), torch.nn.ReLU(), torch.nn.Linear(64, 4)).cuda()
inputs, targets = torch.randn(32, 64).pin_memory(), torch.randint(4, (32,)).pin_memory()
train(model, ((inputs.cuda(non_blocking=True), targets.cuda(non_blocking=True)) for _ in range(5)))
