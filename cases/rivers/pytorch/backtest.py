"""How a model does on the last hours of its river, which it has not learned from."""

import torch
from gauges import HOURS, TESTED, River
from model import Forecaster
from torch import Tensor


@torch.no_grad()
def mean_error(model: Forecaster, river: River, state: Tensor) -> float:
    start = HOURS - TESTED - 1
    forecasts = []
    for hour in range(start, start + TESTED):
        state = model.read(river.at(hour), state)
        forecasts.append(model(state))
    return (torch.cat(forecasts, 1) - river.hours(start + 1, TESTED)).abs().mean().item()
