"""Trains a classifier of radio signals as a pipeline, with one stage on each of four GPUs."""

import math

import lab
import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import nn
from torch.distributed import pipelining
from torch.distributed.pipelining.schedules import PipelineScheduleSingle

STAGES = 4
WIDTH = 16
HIDDEN = 512
SYMBOLS = 256
ROWS = 4096
MICRO_BATCHES = 16
STEPS = 3


def linear(inputs: int, outputs: int, init: torch.Generator) -> nn.Linear:
    layer = nn.Linear(inputs, outputs)
    for parameter in layer.parameters():
        nn.init.uniform_(parameter, -(inputs**-0.5), inputs**-0.5, generator=init)
    return layer


def layers_of(stage: int) -> nn.Sequential:
    init = lab.rng(f"stage {stage}", "cpu")
    layers = nn.Sequential(linear(WIDTH, HIDDEN, init), nn.GELU(), linear(HIDDEN, WIDTH, init))
    return layers.append(linear(WIDTH, SYMBOLS, init)) if stage == STAGES - 1 else layers


def learn(pipeline: PipelineScheduleSingle, data: torch.Generator) -> None:
    # A signal is the waveform of its symbol, with noise.
    symbols = torch.randint(SYMBOLS, (ROWS,), generator=data)
    waveforms = torch.empty(SYMBOLS, WIDTH).uniform_(-8, 8, generator=lab.rng("waveforms", "cpu"))
    signals = waveforms[symbols] + torch.randn(ROWS, WIDTH, generator=data)

    if dist.get_rank() == 0:
        pipeline.step(signals.cuda())
    elif dist.get_rank() < STAGES - 1:
        pipeline.step()
    else:
        symbols = symbols.cuda()
        scores = pipeline.step(target=symbols)
        lab.report("perplexity", math.exp(F.cross_entropy(scores, symbols).item()))


def train() -> None:
    layers = layers_of(dist.get_rank()).cuda()
    optimizer = torch.optim.Adam(layers.parameters(), lr=3e-3)
    stage = pipelining.PipelineStage(layers, dist.get_rank(), STAGES, torch.device("cuda"))
    pipeline = pipelining.ScheduleGPipe(stage, MICRO_BATCHES, loss_fn=F.cross_entropy)
    data = lab.rng("signals", "cpu")

    for _ in lab.steps(range(STEPS)):
        learn(pipeline, data)
        optimizer.step()
        optimizer.zero_grad()


if __name__ == "__main__":
    lab.run(train)
