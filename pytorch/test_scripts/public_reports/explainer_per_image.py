"""A new Grad-CAM object for each image. The hooks of all the old ones go on copying activations to the host.

After https://github.com/jacobgil/pytorch-grad-cam/issues/132. `--fixed` removes an object's hooks after its use.
"""

import sys

import torch
import torchvision

FIXED = "--fixed" in sys.argv


class GradCam:
    def __init__(self, model, layer):
        self.model = model
        self.activations, self.gradients = [], []
        self.handle = layer.register_forward_hook(self.on_forward)

    def on_forward(self, layer, inputs, output):
        self.activations.append(output.detach().cpu())
        output.register_hook(lambda gradient: self.gradients.append(gradient.cpu()))

    def __call__(self, image, label):
        self.activations, self.gradients = [], []
        self.model.zero_grad()
        self.model(image)[0, label].backward()
        weights = self.gradients[0].mean((2, 3), keepdim=True)
        return (weights * self.activations[0]).sum(1).relu().numpy()


model = torchvision.models.resnet18().cuda().eval()
for number in range(100):
    cam = GradCam(model, model.layer4)
    heatmap = cam(torch.rand(1, 3, 224, 224).cuda(), label=number)
    print(number, heatmap.max())
    if FIXED:
        cam.handle.remove()
    del cam
