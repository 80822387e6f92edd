import tempfile

import torch
import torch.distributed as dist
from repeatable import digest, train
from torch import nn

with tempfile.TemporaryDirectory() as folder:
    dist.init_process_group("nccl", f"file://{folder}/store", rank=0, world_size=1, device_id=torch.device("cuda:0"))
    model = nn.parallel.DistributedDataParallel(nn.Sequential(nn.Linear(100, 256), nn.Linear(256, 10)).cuda())
    train(model, ((torch.randn(64, 100, device="cuda"), torch.randint(10, (64,)).cuda()) for _ in range(5)))
    values, gathered = torch.randn(1001, device="cuda"), torch.empty(1001, device="cuda")
    dist.all_reduce(values, dist._make_nccl_premul_sum(0.5))
    dist.all_gather_into_tensor(gathered, values)
    print("gathered", digest([gathered]))
    dist.destroy_process_group()
