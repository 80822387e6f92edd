"""Runs PyTorch's own samples of each operator, forward and backward. Usage: opinfo_sweep.py SHARD SHARDS"""

import itertools
import sys
import warnings

import expecttest  # noqa: F401 (PyTorch's test modules need it)
import torch
from repeatable import digest
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils._pytree import tree_leaves

SAMPLES = 3


def tensors_in(value):
    # Fused attention returns its random state, as uint64 or on the CPU, and without dropout leaves that unwritten.
    tensors = [leaf for leaf in tree_leaves(value) if isinstance(leaf, torch.Tensor)]
    return [tensor for tensor in tensors if tensor.is_cuda and tensor.dtype != torch.uint64]


def results_of(op, sample):
    outputs = tensors_in(op(sample.input, *sample.args, **sample.kwargs))
    sources = [tensor for tensor in tensors_in((sample.input, sample.args)) if tensor.requires_grad]
    ends = [tensor for tensor in outputs if tensor.requires_grad and tensor.layout == torch.strided]
    if sources and ends:
        outputs += tensors_in(torch.autograd.grad(ends, sources, list(map(torch.ones_like, ends)), allow_unused=True))
    return outputs


complaints = []
warnings.simplefilter("always")
warnings.showwarning = lambda message, *_: complaints.append(str(message))
torch._C._set_deterministic_algorithms(True, warn_only=True)
shard, shards = map(int, sys.argv[1:])
for op in op_db[shard::shards]:
    if "empty" in op.name or op.name.startswith("resize"):  # Their results are unwritten by definition.
        continue
    supported = op.supported_dtypes("cuda")
    for dtype in [kind for kind in (torch.float32, torch.bfloat16, torch.int64) if kind in supported][:2]:
        torch.manual_seed(0)
        complaints.clear()
        differentiable = op.supports_autograd and dtype in op.supported_backward_dtypes("cuda")
        results, ran, refused = [], 0, 0
        for sample in itertools.islice(op.sample_inputs("cuda", dtype, requires_grad=differentiable), SAMPLES):
            try:
                with torch.cuda.nvtx.range(f"{op.name} {dtype}"):
                    results.append(digest(results_of(op, sample)))
                ran += 1
            except (IndexError, RuntimeError, TypeError, ValueError):
                refused += 1  # Some samples are known to fail; the count must match too.
        varies = any("deterministic" in complaint for complaint in complaints)  # by PyTorch's own word
        shown = "varies" if varies else "".join(result[:6] for result in results)
        print(f"{op.name}.{op.variant_test_name}.{dtype} ran {ran} refused {refused} {shown}")
