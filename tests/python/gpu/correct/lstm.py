import torch
from repeatable import digest

model = torch.nn.LSTM(48, 96, num_layers=2, bidirectional=True, dropout=0.1).cuda()
for _ in range(4):
    model(torch.randn(30, 16, 48, device="cuda"))[0].square().mean().backward()
print("gradients", digest(weight.grad for weight in model.parameters()))
