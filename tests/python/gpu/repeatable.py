"""Makes PyTorch's results repeatable, and prints them in a form that shows any changed bit."""

import hashlib

import torch

torch.manual_seed(0)
# torch.use_deterministic_algorithms would import the whole compiler.
torch._C._set_deterministic_algorithms(True)
# Filling would hide the very reads that gpucheck must not mistake for faults.
torch._C._set_deterministic_fill_uninitialized_memory(False)


def digest(tensors):
    state = hashlib.sha256()
    for tensor in tensors:
        dense = tensor.detach().to_dense().resolve_conj().resolve_neg()
        state.update(dense.cpu().flatten().clone(memory_format=torch.contiguous_format).view(torch.uint8).numpy())
    return state.hexdigest()[:16]


def train(model, batches):
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-3)
    for inputs, targets in batches:
        with torch.autocast("cuda", torch.bfloat16):
            loss = torch.nn.functional.cross_entropy(model(inputs), targets)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    assert loss.isfinite()
    print("weights", digest(model.parameters()))


def in_both_modes(work, *arguments):
    """Runs `work` with the kernels that users get, and returns what it gives with those whose results repeat."""
    torch._C._set_deterministic_algorithms(False)
    work(*arguments)
    torch._C._set_deterministic_algorithms(True, warn_only=True)
    torch.manual_seed(0)
    return work(*arguments)
