"""Learns tomorrow's weather from today's, on a ring of cells round the globe, and then forecasts ten days ahead."""

import lab
import torch
import torch.nn.functional as F
from torch import Tensor, nn

CELLS = 4096
# Temperature, pressure, humidity, wind and so on.
FIELDS = 8
HIDDEN = 32
DEPTH = 24
DAYS_ON_RECORD = 80
DAYS_AHEAD = 10
STEPS = 9


def upwind(state: Tensor, distance: int) -> Tensor:
    """For each cell, the fields of the cell that lies `distance` to its west."""
    return torch.cat([state[-distance:], state[:-distance]])


def next_day(state: Tensor) -> Tensor:
    """What the atmosphere really does in a day: the wind carries some of everything east."""
    return 0.7 * state + 0.3 * upwind(state, 1)


def read_archive(rng: torch.Generator) -> Tensor:
    """`[days, cells, fields]`."""
    return torch.empty(DAYS_ON_RECORD, CELLS, FIELDS, device="cuda").uniform_(1, 3, generator=rng)


class Block(nn.Module):
    """Nudges each cell, according to how it differs from another. Later blocks look further away."""

    def __init__(self, number: int) -> None:
        super().__init__()
        self.reach = 2 ** (number // 2)
        self.widen = nn.Linear(FIELDS, HIDDEN)
        self.tendency = nn.Linear(HIDDEN, FIELDS)

    def forward(self, state: Tensor) -> Tensor:
        contrast = upwind(state, self.reach) - state
        hidden = self.widen(contrast).relu()
        return state + self.tendency(hidden * hidden) / DEPTH


class Forecaster(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.blocks = nn.ModuleList(Block(number) for number in range(DEPTH))

    def forward(self, state: Tensor) -> Tensor:
        for block in self.blocks:
            state = block(state)
        return state


def forecast_error(model: Forecaster, start: Tensor) -> float:
    """The error on the last day, when each day's forecast starts from the one before."""
    model.eval()
    forecast = truth = start
    for _ in range(DAYS_AHEAD):
        forecast = model(forecast)
        truth = next_day(truth)
    return F.mse_loss(forecast, truth).item()


def train() -> None:
    # The model works on departures from each cell's usual weather.
    raw = read_archive(lab.rng("archive"))
    climate = raw.mean(0)
    archive = raw - climate

    model = Forecaster().cuda()
    optimizer = torch.optim.Adam(model.parameters(), lr=1e-2)
    calendar = lab.rng("calendar", "cpu")
    for step in lab.steps(range(1, STEPS + 1)):
        # The last day is kept for the forecast.
        today = archive[int(torch.randint(DAYS_ON_RECORD - 1, (), generator=calendar))]

        optimizer.zero_grad()
        loss = F.mse_loss(model(today), next_day(today))
        loss.backward()
        optimizer.step()
        if step in (1, STEPS):
            print(f"step {step}: loss {loss.item():.4f}")

    lab.report("forecast_error", forecast_error(model, archive[-1]))


if __name__ == "__main__":
    lab.run(train)
