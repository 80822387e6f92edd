"""A training step and a prediction of timm's models with random weights."""

# run: efficientnet_b0
# run: convnext_atto
# run: swin_tiny_patch4_window7_224
import sys

import timm
import torch
from repeatable import digest, in_both_modes


def exercise(name):
    model = timm.create_model(name, num_classes=10).to("cuda", memory_format=torch.channels_last)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9)
    images = torch.randn(3, 3, 224, 224, device="cuda")
    with torch.autocast("cuda", torch.bfloat16):
        loss = torch.nn.functional.cross_entropy(model(images), torch.tensor([1, 5, 9], device="cuda"))
    loss.backward()
    optimizer.step()
    assert loss.isfinite()
    with torch.no_grad():
        return digest([*model.parameters(), model.eval()(images)])


name = (sys.argv[1:] or ["resnet18"])[0]
print(name, in_both_modes(exercise, name))
