"""The model's size varies, and not the data's. It sets the allocator's variable, and imports late."""

import os
import sys


def main() -> None:
    os.environ["PYTORCH_CUDA_ALLOC_CONF"] = "expandable_segments:True"
    import torch

    width = int(sys.argv[1])
    model = torch.nn.Sequential(*[torch.nn.Linear(width, width, device="cuda") for _ in range(8)])
    optimizer = torch.optim.Adam(model.parameters())
    for _ in range(20):
        model(torch.randn(32, width, device="cuda")).mean().backward()
        optimizer.step()
        optimizer.zero_grad()


main()
