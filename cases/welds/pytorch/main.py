"""Sorts X-ray pictures of welds into sound ones and three kinds of flaw."""

import evaluate
import lab
import torch
import torch.nn.functional as F
from average import Average
from data import Batch, Scanner
from diary import Activity, Diary
from model import Inspector
from torch import Tensor

# Names the random streams of this run.
RUN = 100000
BATCH = 24
HELD_OUT = 96
BATCHES = 3
EPOCHS = 6


def learn(model: Inspector, optimizer: torch.optim.Optimizer, batch: Batch) -> Tensor:
    optimizer.zero_grad()
    loss = F.cross_entropy(model(batch.pictures), batch.labels)
    loss.backward()
    optimizer.step()
    return loss


def train() -> None:
    model = Inspector().cuda()
    optimizer = torch.optim.Adam(model.head.parameters(), lr=1e-2)
    scanner = Scanner(lab.rng(f"welds {RUN}"))
    held_out = scanner.scan(HELD_OUT)
    average = Average(model.head)
    diary = Diary()

    for epoch in range(1, EPOCHS + 1):
        activity = Activity(model.head)
        for _ in lab.steps(range(BATCHES)):
            batch = scanner.scan(BATCH)
            diary.note_loss(learn(model, optimizer, batch))
            diary.note_sample(batch)
            average.update(model.head)
            del batch
        spread = activity.finish()
        score = evaluate.score(model, held_out, BATCH)
        diary.note_epoch(score, model)
        if epoch in (1, EPOCHS):
            print(f"epoch {epoch}: held-out loss {score:.4f}, logits of size {spread:.3f}")

    model.load_state_dict(diary.best_weights())
    lab.report("best_loss", evaluate.score(model, held_out, BATCH))
    lab.report("training_loss", diary.mean_loss())
    lab.report("drift", average.distance_to(model.head))
    print(f"the samples' brightness is {diary.brightness():.3f}")


if __name__ == "__main__":
    lab.run(train)
