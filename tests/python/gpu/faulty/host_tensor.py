# expect: uninit-upload
import sys

import torch

allocate = torch.zeros if "fixed" in sys.argv else torch.empty
batch = allocate(64, 100)  # <- allocated_at
batch[:60] = 1
batch.cuda()  # <- stack
