"""An actor that works the burner, and a critic that says what a choice is worth."""

import torch
import torch.nn.functional as F
from replay import Transition
from sky import SENSES
from torch import Tensor, nn

ACTOR_WIDTH = 192
CRITIC_WIDTH = 32
DISCOUNT = 0.5
PACE = 0.2


def network(inputs: int, width: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, width), nn.Tanh(), nn.Linear(width, 1)).cuda()


class Agent:
    def __init__(self) -> None:
        self.actor = network(SENSES, ACTOR_WIDTH).append(nn.Tanh())
        self.critic = network(SENSES + 1, CRITIC_WIDTH)
        # The weights of a critic that follows the first slowly, and so gives steady targets.
        self.slow = [weight.detach().clone() for weight in self.critic.parameters()]
        self.for_actor = torch.optim.SGD(self.actor.parameters(), lr=0.02)
        self.for_critic = torch.optim.SGD(self.critic.parameters(), lr=0.05)

    @torch.no_grad()
    def target(self, minute: Transition) -> Tensor:
        following = torch.cat([minute.after, self.actor(minute.after)], 1)
        hidden = F.linear(following, self.slow[0], self.slow[1]).tanh()
        return minute.reward + F.linear(hidden, self.slow[2], self.slow[3]) * DISCOUNT

    def teach_critic(self, minute: Transition) -> Tensor:
        """Returns how far off the critic was."""
        self.for_critic.zero_grad()
        choice = torch.cat([minute.before, minute.burn.detach()], 1)
        loss = F.mse_loss(self.critic(choice), self.target(minute))
        loss.backward()
        self.for_critic.step()
        return loss

    def teach_actor(self, minute: Transition) -> Tensor:
        """Returns what the critic thinks that the actor's choices are worth."""
        self.for_actor.zero_grad()
        choice = torch.cat([minute.before, self.actor(minute.before)], 1)
        worth = self.critic(choice).mean()
        (-worth).backward()
        self.for_actor.step()
        return worth

    def follow(self) -> None:
        for index, weight in enumerate(self.critic.parameters()):
            self.slow[index] = self.slow[index] * (1 - PACE) + weight.detach() * PACE
