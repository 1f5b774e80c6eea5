"""Which loop, or which optimizer, gives a job its steps."""

from types import SimpleNamespace

import pytest
from leaklings.schema import Counters
from leaklings.steps import Steps


class Job:
    """Tells `Steps` what a script does, as the job's observer would. A loop is known by its line."""

    def __init__(self):
        self.level = 0
        self.steps = Steps(SimpleNamespace(sample=self.sample, ever_requested={}))

    def sample(self):
        return [Counters(requested=self.level, peak_requested=self.level)]

    def loop(self, line, count):
        source = self.steps.source("Loop", ("train.py", line))
        self.steps.start(source)
        for _ in range(count):
            yield
            self.steps.count(source)

    def op(self):
        self.steps.ops += 1

    def forward(self):
        self.op()
        self.steps.model_calls += 1

    def update(self):
        self.forward()
        self.steps.updates += 1
        self.steps.count(self.steps.source("Optimizer", None, "updates"))

    def result(self, has_an_optimizer=False):
        source = self.steps.final(has_an_optimizer, has_run_out=False)
        return source and (source.place[1] if source.place else source.kind, source.steps)


def test_the_steps_are_the_batches_and_not_the_epochs():
    job = Job()
    for _ in job.loop(1, 2):
        for _ in job.loop(2, 10):
            job.update()
    assert job.result() == (2, 20)


def test_a_gans_two_updates_are_one_step():
    job = Job()
    for _ in job.loop(1, 8):
        for _ in job.loop(2, 2):
            job.update()
    assert job.result() == (1, 8)


def test_with_accumulation_a_step_is_an_update():
    job = Job()
    for index, _ in enumerate(job.loop(1, 12)):
        job.update() if index % 4 == 3 else job.forward()
    assert job.result() == ("Optimizer", 3)


def test_a_loop_that_only_builds_the_model_has_no_steps():
    job = Job()
    for _ in job.loop(1, 30):
        job.op()
    for _ in job.loop(2, 2):
        job.forward()
    assert job.result() == (2, 2)


def test_an_iteration_with_no_op_is_no_step():
    job = Job()
    for _ in job.loop(1, 30):
        pass
    assert job.result() is None


@pytest.mark.parametrize(("growth", "result"), [(0, (1, 5)), (100, (2, 7))])
def test_an_evaluation_has_the_steps_only_if_it_climbs_above_the_training(growth, result):
    job = Job()
    for _ in job.loop(1, 5):
        job.update()
    for _ in job.loop(2, 7):
        job.level += growth
        job.forward()
    assert job.result() == result


@pytest.mark.parametrize("critics", [5, 20])
def test_a_critics_updates_are_part_of_the_generators_step(critics):
    job = Job()
    for _ in job.loop(1, 8):
        for _ in job.loop(2, critics):
            job.update()
        job.update()
    assert job.result() == (1, 8)


def test_an_epoch_with_few_updates_is_no_step():
    job = Job()
    for _ in job.loop(1, 5):
        for index, _ in enumerate(job.loop(2, 12)):
            job.update() if index % 4 == 3 else job.forward()
    assert job.result() == ("Optimizer", 15)


def test_an_evaluation_before_or_within_the_training_has_no_steps():
    job = Job()
    for line in [1, 3]:
        for _ in job.loop(line, 60):
            job.level += 100
            job.forward()
        job.level = 0
        for _ in job.loop(2, 10):
            job.update()
    assert job.result() == (2, 20)


def test_a_loop_that_prepares_a_first_step_which_fails_has_no_steps():
    job = Job()
    for _ in job.loop(1, 30):
        job.op()
    assert job.result(has_an_optimizer=True) is None


def test_a_sample_has_the_peaks_of_the_readings_between_two_steps():
    job = Job()
    for job.level in [5, 9, 2]:
        job.steps.read()
    [counters] = job.steps.between(1, 3)
    assert (counters.requested, counters.peak_requested) == (2, 9)
    assert job.steps.between(2, 3)[0].peak_requested == 2
