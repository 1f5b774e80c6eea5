"""A DQN agent whose replay buffer is bounded, but larger than the GPU that it is kept on.

After https://github.com/pytorch/tutorials/issues/1620. `--fixed` keeps it on the host, and moves each batch.
"""

import copy
import random
import sys
from collections import deque

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn

FIXED = "--fixed" in sys.argv
ACTIONS = 7
BURN_IN = 10_000


class Game:
    def reset(self):
        self.moves_left = random.randint(100, 400)
        return self.screen()

    def screen(self):
        return np.full((4, 84, 84), random.randrange(256), dtype=np.uint8)

    def step(self, action):
        self.moves_left -= 1
        return self.screen(), random.random(), self.moves_left == 0


class Agent:
    def __init__(self):
        self.online = nn.Sequential(
            nn.Conv2d(4, 32, 8, stride=4),
            nn.ReLU(),
            nn.Conv2d(32, 64, 4, stride=2),
            nn.ReLU(),
            nn.Conv2d(64, 64, 3),
            nn.ReLU(),
            nn.Flatten(),
            nn.Linear(3136, 512),
            nn.ReLU(),
            nn.Linear(512, ACTIONS),
        ).cuda()
        self.target = copy.deepcopy(self.online).requires_grad_(False)
        self.optimizer = torch.optim.Adam(self.online.parameters(), lr=2.5e-4)
        self.memory = deque(maxlen=100_000)
        self.moves = 0

    @torch.no_grad()
    def act(self, screen):
        self.moves += 1
        if random.random() < max(0.1, 1 - self.moves / 1e6):
            return random.randrange(ACTIONS)
        return self.online(torch.tensor(screen).cuda().float()[None]).argmax().item()

    def remember(self, *transition):
        if FIXED:
            self.memory.append([torch.as_tensor(part) for part in transition])
        else:
            self.memory.append([torch.tensor(part).cuda().float() for part in transition])

    def learn(self):
        if self.moves % 10_000 == 0:
            self.target.load_state_dict(self.online.state_dict())
        if self.moves < BURN_IN or self.moves % 3:
            return
        columns = zip(*random.sample(self.memory, 32))
        before, after, action, reward, done = (torch.stack(column).cuda().float() for column in columns)
        value = self.online(before).gather(1, action.long()[:, None])[:, 0]
        goal = reward + 0.9 * (1 - done) * self.target(after).amax(1)
        self.optimizer.zero_grad()
        F.smooth_l1_loss(value, goal).backward()
        self.optimizer.step()


game, agent = Game(), Agent()
for _ in range(1000):
    screen, done = game.reset(), False
    while not done:
        action = agent.act(screen)
        next_screen, reward, done = game.step(action)
        agent.remember(screen, next_screen, action, reward, done)
        agent.learn()
        screen = next_screen
