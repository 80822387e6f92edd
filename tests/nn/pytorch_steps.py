"""Writes pytorch_steps.safetensors: what PyTorch makes of ten steps of some small models.

The file is kept in the repository, so that the tests need no PyTorch. The same models are in pytorch_test.cpp.
"""

import math
from collections import OrderedDict
from collections.abc import Callable
from pathlib import Path

import torch
from safetensors.torch import save_file
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

SAMPLES = 10
BATCH = 4  # so every third batch is smaller
STEPS = 5
PADDING = -9.0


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
    clip_norm: float = 0,
    schedule: Callable[[int], float] = lambda _: 1,
) -> dict[str, Tensor]:
    inputs, targets = data
    record = {"inputs": inputs, "targets": targets}
    record = {key: value if value.is_floating_point() else value.int() for key, value in record.items()}
    record |= {f"before.{key}": value.clone() for key, value in model.state_dict().items()}
    batches = list(zip(inputs.split(BATCH), targets.split(BATCH), strict=True))
    losses = []
    scheduler = torch.optim.lr_scheduler.LambdaLR(optimizer, schedule)
    for step in range(10):
        x, y = batches[step % len(batches)]
        optimizer.zero_grad()
        loss = loss_of(model(x), y)
        loss.backward()
        if clip_norm:
            nn.utils.clip_grad_norm_(model.parameters(), clip_norm)
        optimizer.step()
        scheduler.step()
        losses.append(loss.detach())
    record["losses"] = torch.stack(losses)
    record["predictions"] = model.eval()(inputs).detach().contiguous()
    record |= {f"after.{key}": value for key, value in model.state_dict().items()}
    return {f"{name}.{key}": value for key, value in record.items()}


def sequence(**layers: nn.Module) -> nn.Module:
    return nn.Sequential(OrderedDict(layers))


class Residual(nn.Module):
    def __init__(self, **layers: nn.Module) -> None:
        super().__init__()
        for name, layer in ({"shortcut": nn.Identity()} | layers).items():
            self.add_module(name, layer)

    def forward(self, x: Tensor) -> Tensor:
        y = x
        for name, layer in self.named_children():
            y = y if name == "shortcut" else layer(y)
        return y + self.shortcut(x)


class Positions(nn.Embedding):
    def forward(self, x: Tensor) -> Tensor:
        return x + self.weight


class CausalAttention(nn.MultiheadAttention):
    def forward(self, x: Tensor) -> Tensor:
        future = torch.ones(STEPS, STEPS, dtype=torch.bool).triu(1)
        return super().forward(x, x, x, attn_mask=future)[0]


def over_lengths(layer: nn.Module, x: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
    states, final = layer(pack_padded_sequence(x, lengths, batch_first=True, enforce_sorted=False))
    return pad_packed_sequence(states, batch_first=True, total_length=STEPS)[0], final


class Words(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.embedding1 = nn.Embedding(7, 4)
        self.lstm1 = nn.LSTM(4, 3, num_layers=2, bidirectional=True)
        self.dense1 = nn.Linear(6, 7)

    def forward(self, ids: Tensor) -> Tensor:
        return self.dense1(over_lengths(self.lstm1, self.embedding1(ids.clamp(min=0)), (ids >= 0).sum(1))[0])


class Signals(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.rnn1 = nn.RNN(3, 4, num_layers=2)
        self.gru1 = nn.GRU(4, 3, num_layers=2, bidirectional=True)
        self.dense1 = nn.Linear(6, 2)

    def forward(self, x: Tensor) -> Tensor:
        lengths = (x != PADDING).any(2).sum(1)
        final = over_lengths(self.gru1, over_lengths(self.rnn1, x, lengths)[0], lengths)[1]
        return self.dense1(torch.cat([final[-2], final[-1]], 1))


def sequence_loss(scores: Tensor, labels: Tensor) -> Tensor:
    return nn.functional.cross_entropy(scores.flatten(0, 1), labels.flatten())


def warm_up_then_cosine(step: int) -> float:
    return (step + 1) / 3 if step < 3 else (1 + math.cos(math.pi * (step - 3) / (12 - 3))) / 2


def recurrent_steps() -> dict[str, Tensor]:
    pads = torch.arange(STEPS) >= torch.randint(1, STEPS + 1, (SAMPLES, 1))
    ids, labels = torch.randint(0, 7, (2, SAMPLES, STEPS))
    words, signals = Words(), Signals()
    return ten_steps(
        "words",
        words,
        sequence_loss,
        torch.optim.AdamW(words.parameters(), 0.02, weight_decay=0.1),
        (ids.masked_fill(pads, -1), labels.masked_fill(pads, -100)),
        schedule=warm_up_then_cosine,
    ) | ten_steps(
        "signals",
        signals,
        nn.functional.binary_cross_entropy_with_logits,
        torch.optim.SGD(signals.parameters(), 0.5, 0.9),
        (torch.randn(SAMPLES, STEPS, 3).masked_fill(pads[..., None], PADDING), torch.rand(SAMPLES, 2).round()),
        clip_norm=0.25,
        schedule=warm_up_then_cosine,
    )


def resnet_steps() -> dict[str, Tensor]:
    model = sequence(
        conv1=nn.Conv2d(1, 2, 3, padding=1),
        batchnorm1=nn.BatchNorm2d(2),
        relu1=nn.ReLU(),
        residual1=Residual(conv1=nn.Conv2d(2, 2, 3, padding=1), batchnorm1=nn.BatchNorm2d(2, 1e-3, 0.3)),
        residual2=Residual(
            conv1=nn.Conv2d(2, 3, 3, stride=2, padding=1),
            shortcut=sequence(conv1=nn.Conv2d(2, 3, 1, stride=2), batchnorm1=nn.BatchNorm2d(3)),
        ),
        avgpool1=nn.AvgPool2d(2, 1),
        flatten1=nn.Flatten(),
        dense1=nn.Linear(12, 3),
    )
    data = (torch.randn(SAMPLES, 1, 6, 6), torch.randint(0, 3, (SAMPLES,)))
    return ten_steps("resnet", model, nn.functional.cross_entropy, torch.optim.SGD(model.parameters(), 0.05, 0.9), data)


def gpt_steps() -> dict[str, Tensor]:
    model = sequence(
        embedding1=nn.Embedding(7, 6),
        position1=Positions(STEPS, 6),
        residual1=Residual(layernorm1=nn.LayerNorm(6), attention1=CausalAttention(6, 2, batch_first=True)),
        residual2=Residual(layernorm1=nn.LayerNorm(6), dense1=nn.Linear(6, 8), gelu1=nn.GELU(), dense2=nn.Linear(8, 6)),
        dense1=nn.Linear(6, 7),
    )
    # The keys' bias has a gradient of 0, whose rounding errors a small epsilon would turn into whole steps.
    optimizer = torch.optim.AdamW(model.parameters(), 0.01, eps=1e-3)
    ids, labels = torch.randint(0, 7, (2, SAMPLES, STEPS))
    return ten_steps("gpt", model, sequence_loss, optimizer, (ids, labels), clip_norm=0.5)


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
    tensors |= recurrent_steps() | resnet_steps() | gpt_steps()
    save_file(tensors, Path(__file__).with_suffix(".safetensors"), {"torch": str(torch.__version__)})


if __name__ == "__main__":
    main()
