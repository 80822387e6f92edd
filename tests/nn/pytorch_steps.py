"""Writes pytorch_steps.safetensors: what PyTorch makes of ten steps of three small models.

The file is kept in the repository, so that the tests need no PyTorch. The same models are in learning_test.cpp.
"""

from collections import OrderedDict
from collections.abc import Callable
from pathlib import Path

import torch
from safetensors.torch import save_file
from torch import Tensor, nn

SAMPLES = 10
BATCH = 4  # so every third batch is smaller


def listnet(scores: Tensor, relevance: Tensor) -> Tensor:
    losses = [
        nn.functional.cross_entropy(own[wanted >= 0], wanted[wanted >= 0].softmax(0))
        for own, wanted in zip(scores.squeeze(2), relevance, strict=True)
    ]
    return torch.stack(losses).mean()


def ten_steps(
    name: str,
    model: nn.Module,
    loss_of: Callable[[Tensor, Tensor], Tensor],
    optimizer: torch.optim.Optimizer,
    data: tuple[Tensor, Tensor],
) -> dict[str, Tensor]:
    inputs, targets = data
    record = {"inputs": inputs, "targets": targets if targets.is_floating_point() else targets.int()}
    record |= {f"before.{key}": value.clone() for key, value in model.state_dict().items()}
    batches = list(zip(inputs.split(BATCH), targets.split(BATCH), strict=True))
    losses = []
    for step in range(10):
        x, y = batches[step % len(batches)]
        optimizer.zero_grad()
        loss = loss_of(model(x), y)
        loss.backward()
        optimizer.step()
        losses.append(loss.detach())
    record["losses"] = torch.stack(losses)
    record |= {f"after.{key}": value for key, value in model.state_dict().items()}
    return {f"{name}.{key}": value for key, value in record.items()}


def sequence(**layers: nn.Module) -> nn.Module:
    return nn.Sequential(OrderedDict(layers))


def main() -> None:
    torch.manual_seed(0)
    images = sequence(
        conv1=nn.Conv2d(2, 3, 3, padding=1),
        relu1=nn.ReLU(),
        pool1=nn.MaxPool2d(2),
        conv2=nn.Conv2d(3, 4, 3, stride=2, padding=1),
        tanh1=nn.Tanh(),
        flatten1=nn.Flatten(),
        dense1=nn.Linear(16, 5),
    )
    amounts = sequence(dense1=nn.Linear(6, 7), sigmoid1=nn.Sigmoid(), dense2=nn.Linear(7, 3), softmax1=nn.Softmax(1))
    lists = sequence(dense1=nn.Linear(3, 6), relu1=nn.ReLU(), dense2=nn.Linear(6, 1))
    relevance = torch.randint(0, 4, (SAMPLES, 5)).float()
    relevance[::2, 3:] = -1

    tensors = ten_steps(
        "images",
        images,
        nn.functional.cross_entropy,
        torch.optim.Adam(images.parameters(), 0.01),
        (torch.randn(SAMPLES, 2, 7, 8), torch.randint(0, 5, (SAMPLES,))),
    )
    tensors |= ten_steps(
        "amounts",
        amounts,
        nn.functional.mse_loss,
        torch.optim.SGD(amounts.parameters(), 0.5, 0.9),
        (torch.randn(SAMPLES, 6), torch.rand(SAMPLES, 3)),
    )
    tensors |= ten_steps(
        "lists", lists, listnet, torch.optim.SGD(lists.parameters(), 0.2), (torch.randn(SAMPLES, 5, 3), relevance)
    )
    save_file(tensors, Path(__file__).with_suffix(".safetensors"), {"torch": str(torch.__version__)})


if __name__ == "__main__":
    main()
