"""Forecasts the level of six rivers an hour ahead, with a recurrent model for each."""

import backtest
import lab
import torch
import torch.nn.functional as F
from archive import Archive
from gauges import WARM_UP, WINDOW, WINDOWS, River
from model import Forecaster
from torch import Tensor

# Names the random streams of this run.
RUN = 100000
RIVERS = 6


@torch.no_grad()
def warm_up(model: Forecaster, river: River) -> Tensor:
    """The state after the first hours, from which nothing is learned."""
    state = model.first_state(river)
    for hour in range(WARM_UP):
        state = model.read(river.at(hour), state)
    return state.detach()


def unroll(model: Forecaster, river: River, start: int, state: Tensor) -> tuple[Tensor, Tensor]:
    """The loss over the window that begins at `start`, and the state at its end."""
    forecasts = []
    for hour in range(start, start + WINDOW):
        state = model.read(river.at(hour), state)
        forecasts.append(model(state))
    loss = F.mse_loss(torch.cat(forecasts, 1), river.hours(start + 1, WINDOW))
    return loss, state.detach()


def fit(number: int, archive: Archive) -> None:
    river = River(lab.rng(f"river {number} of {RUN}"))
    model = Forecaster().cuda()
    optimizer = torch.optim.Adam(model.parameters(), lr=1e-2)

    state = warm_up(model, river)
    for window in lab.steps(range(WINDOWS)):
        optimizer.zero_grad()
        loss, state = unroll(model, river, WARM_UP + window * WINDOW, state)
        loss.backward()
        optimizer.step()
        archive.note_loss(loss)

    error = backtest.mean_error(model, river, state)
    archive.close(river, model, error)


def train() -> None:
    archive = Archive()
    for number in range(RIVERS):
        fit(number, archive)
    lab.report("smoothed_loss", archive.smoothed.item())
    lab.report("mean_error", archive.mean_error())
    archive.print()


if __name__ == "__main__":
    lab.run(train)
