# note: private pools
import torch
from repeatable import digest
from torch import nn

model = nn.Sequential(nn.Linear(100, 256), nn.ReLU(), nn.Linear(256, 10)).cuda()
inputs = torch.randn(64, 100, device="cuda")


def step():
    gradients = torch.autograd.grad(model(inputs).square().mean(), list(model.parameters()))
    with torch.no_grad():
        for weight, gradient in zip(model.parameters(), gradients, strict=True):
            weight -= 0.1 * gradient


side = torch.cuda.Stream()
side.wait_stream(torch.cuda.current_stream())
with torch.cuda.stream(side):
    step()
torch.cuda.current_stream().wait_stream(side)
graph = torch.cuda.CUDAGraph()
with torch.cuda.graph(graph):
    step()
for _ in range(10):
    inputs.copy_(torch.randn(64, 100, device="cuda"))
    graph.replay()
print("weights", digest(model.parameters()))
