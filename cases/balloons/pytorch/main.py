"""Teaches a fleet of weather balloons to hold their height, with an actor and a critic."""

import lab
import torch
from agent import Agent
from logbook import Logbook
from replay import Replay, Transition
from sky import Sky

# Names the random streams of this run.
RUN = 100000
STEPS = 24
STEPS_BETWEEN_TRIALS = 4
TRIAL_MINUTES = 20


def explore(agent: Agent, sky: Sky) -> Transition:
    """Flies for a minute, with some noise on the burners so that the critic sees other choices too."""
    before = sky.observe()
    with torch.no_grad():
        burn = agent.actor(before) + sky.gusts()
    reward = sky.advance(burn.detach())
    return Transition(before, burn, reward, sky.observe())


@torch.no_grad()
def trial(agent: Agent, sky: Sky) -> float:
    """The mean reward of a flight with no noise on the burners."""
    total = 0.0
    for _ in range(TRIAL_MINUTES):
        burn = agent.actor(sky.observe())
        total += sky.advance(burn).mean().item()
    return total / TRIAL_MINUTES


def train() -> None:
    agent = Agent()
    sky = Sky(lab.rng(f"sky {RUN}"))
    replay = Replay(lab.rng(f"replay {RUN}", "cpu"))
    logbook = Logbook()

    for step in lab.steps(range(1, STEPS + 1)):
        replay.push(explore(agent, sky))
        logbook.note_surprise(agent.teach_critic(replay.sample()))
        logbook.note_promise(agent.teach_actor(replay.sample()))
        agent.follow()
        if step % STEPS_BETWEEN_TRIALS == 0:
            logbook.trials.append(trial(agent, Sky(lab.rng(f"trial {step}"))))

    print(f"the best trial earned {max(logbook.trials):.3f} a minute")
    lab.report("mean_surprise", logbook.mean_surprise())
    lab.report("promise", logbook.promise.item())


if __name__ == "__main__":
    lab.run(train)
