import torch
import torch.nn as nn

layer = nn.TransformerEncoderLayer(64, 4, 128, batch_first=True).cuda().eval()


@torch.inference_mode()
def extract(batches):
    embeddings = []
    for patches in batches:
        features = layer(patches.cuda())
        embeddings.append(features[:, 0].cpu())
    return torch.cat(embeddings)


print(extract(torch.randn(12, 16, 65, 64)).shape)
