# The cache is unwritten past the current position for most of the run.
import torch
from repeatable import digest
from torch.nn.functional import scaled_dot_product_attention

BATCH, HEADS, WIDTH, LENGTH = 4, 4, 64, 40
like = dict(device="cuda", dtype=torch.float16)
torch.backends.cuda.enable_cudnn_sdp(False)  # It compiles a kernel for each length.
embedding = torch.randn(500, HEADS * WIDTH, **like)
projection = torch.randn(HEADS * WIDTH, 3 * HEADS * WIDTH, **like) / 16
keys, values = (torch.empty(BATCH, HEADS, 2 * LENGTH, WIDTH, **like) for _ in range(2))
tokens = [torch.arange(BATCH, device="cuda")]
for end in range(1, LENGTH):
    query, key, value = (embedding[tokens[-1]] @ projection).view(BATCH, 3, HEADS, WIDTH).unbind(1)
    keys[:, :, end - 1], values[:, :, end - 1] = key, value
    mixed = scaled_dot_product_attention(query[:, :, None], keys[:, :, :end], values[:, :, :end])
    tokens.append((mixed.flatten(1) @ embedding.T).argmax(1))
print("tokens", digest(tokens))
