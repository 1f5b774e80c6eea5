"""A torchvision ResNet in mixed precision."""

import torch
import torch.nn.functional as F
from torchvision.models import resnet18

torch.backends.cudnn.enabled = torch.backends.cudnn.benchmark = True
model = resnet18().cuda()
optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)
scaler = torch.amp.GradScaler()

for _ in range(6):
    images, labels = torch.randn(16, 3, 224, 224).cuda(), torch.randint(1000, (16,)).cuda()
    optimizer.zero_grad()
    with torch.autocast("cuda"):
        loss = F.cross_entropy(model(images), labels)
    scaler.scale(loss).backward()
    scaler.step(optimizer)
    scaler.update()
print("peak", torch.cuda.max_memory_allocated())
