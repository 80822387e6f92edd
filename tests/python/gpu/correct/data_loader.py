import subprocess
import sys

import torch
from repeatable import digest
from torch.utils.data import DataLoader, TensorDataset

if __name__ == "__main__":
    data = TensorDataset(torch.randn(256, 20))
    total = torch.zeros(20, device="cuda")
    for start in ("fork", "spawn"):
        for (rows,) in DataLoader(data, 32, num_workers=1, pin_memory=True, multiprocessing_context=start):
            total += rows.cuda(non_blocking=True).sum(0)
        print(start, digest([total]))
    subprocess.run([sys.executable, "-c", "print('child')"], check=True)
