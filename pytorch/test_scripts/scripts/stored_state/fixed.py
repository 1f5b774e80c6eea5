import torch
import torch.nn as nn


class Experience:
    def __init__(self, capacity, agents, width):
        self.states = torch.zeros(capacity, agents, width, device="cuda")

    def store(self, step, state):
        self.states[step % len(self.states)] = state


memory = nn.LSTMCell(32, 128).cuda()
experience = Experience(4, 256, 128)
state = torch.zeros(256, 128).cuda(), torch.zeros(256, 128).cuda()

step = 0
while step < 12:
    hidden, cell = memory(torch.randn(256, 32).cuda(), state)
    experience.store(step, hidden.detach())
    state = hidden.detach(), cell.detach()
    step += 1
