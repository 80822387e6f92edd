# run: PYTORCH_CUDA_ALLOC_CONF=backend:cudaMallocAsync
# run: PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True
import torch
from repeatable import train
from torch import nn


def stage(inputs, outputs):
    return nn.Sequential(nn.Conv2d(inputs, outputs, 3, padding=1), nn.BatchNorm2d(outputs), nn.ReLU(), nn.MaxPool2d(2))


model = nn.Sequential(stage(3, 32), stage(32, 64), nn.Flatten(), nn.Linear(64 * 8 * 8, 10)).cuda()
for _ in range(2):
    train(model, ((torch.randn(64, 3, 32, 32, device="cuda"), torch.randint(10, (64,)).cuda()) for _ in range(4)))
    print("allocated", torch.cuda.memory_allocated(), torch.cuda.get_allocator_backend())
    torch.cuda.empty_cache()
