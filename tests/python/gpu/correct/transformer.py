import torch
from repeatable import train
from torch import nn

layer = nn.TransformerEncoderLayer(256, 4, 1024, batch_first=True, norm_first=True)
encoder = nn.TransformerEncoder(layer, 2, enable_nested_tensor=False)
model = nn.Sequential(nn.Embedding(1000, 256), encoder, nn.Linear(256, 1000), nn.Flatten(0, 1)).cuda()
sentences = (torch.randint(1000, (8, length)).cuda() for length in (128, 128, 77, 200, 77))
train(model, ((tokens, tokens.flatten()) for tokens in sentences))
