import torch
import torch.nn as nn
import torch.nn.functional as F


def keep_input(module, inputs, output):
    if torch.is_grad_enabled():
        module.activations.append(inputs[0].detach())


model = nn.Sequential(nn.Linear(128, 512), nn.ReLU(), nn.Linear(512, 10)).cuda()
for layer in model[::2]:
    layer.activations = []
    layer.register_forward_hook(keep_input)

loader = torch.utils.data.DataLoader([(torch.randn(128), 3)] * 1536, batch_size=128, num_workers=2)
with torch.no_grad():
    for x, y in loader:
        print(F.cross_entropy(model(x.cuda()), y.cuda()).item())
