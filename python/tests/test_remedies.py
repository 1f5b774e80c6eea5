"""The lines that a survey proposes. `crates/profiler/tests/what_now/remedies.rs` holds them to their peaks."""

import textwrap

import pytest
import torch
from leaklings.outline import Outline
from leaklings.remedies import blocks, insertions
from leaklings.remedies.proposals import proposals_for
from leaklings.remedies.survey import Survey
from leaklings.remedies.surveyed import SurveyedJob
from torch import nn

SET_UP = """
from torch import nn
torch.manual_seed(0)
def block():
    return nn.Sequential(nn.Linear(8, 8), nn.Dropout(0.5), nn.Tanh())
model = nn.Sequential(block(), block(), nn.Linear(8, 1))
model.to("cuda")
weights = [it for it in model.parameters() if it.dim() > 1]
biases = [it for it in model.parameters() if it.dim() == 1]
optimizer = torch.optim.AdamW([{"params": weights}, {"params": biases, "lr": 0.5}], lr=0.1)
scheduler = torch.optim.lr_scheduler.StepLR(optimizer, 1)
for step in range(4):
    loss = model(torch.randn(4, 8, device="cuda")).square().mean()
"""
PLAIN = "loss.backward()\noptimizer.step()\noptimizer.zero_grad()\nscheduler.step()"


def job_with(step):
    return SET_UP + textwrap.indent(step, "    ") + "\n"


@pytest.fixture
def propose(session, run):
    def propose(code):
        outline = session.hook.outline = Outline()
        survey = Survey(session, outline)
        run(code)
        job = SurveyedJob(survey.facts, outline, True, has_ranks=False, is_simulated=True)
        return {proposal.kind: proposal for proposal in proposals_for(job)}

    return propose


def trained_on_the_cpu(code):
    variables = {}
    exec(code.replace('"cuda"', '"cpu"'), variables)
    return variables["model"].state_dict(), variables["optimizer"].state_dict()["state"]


@pytest.mark.parametrize("kind", ["FusedUpdate", "PerParameterUpdate", "UpdateInBackward", "Checkpointing"])
def test_the_training_stays_the_same(propose, monkeypatch, kind):
    monkeypatch.setattr(insertions, "wanted", propose(job_with(PLAIN))[kind].insertions)
    written = "import torch" + job_with(PLAIN)
    changed = insertions.into_text(written, "train.py")
    assert changed != written
    torch.testing.assert_close(trained_on_the_cpu(changed), trained_on_the_cpu(written))


@pytest.mark.parametrize(
    ("step", "reason"),
    [
        ("loss.backward()\nif step % 2:\n    optimizer.step()", "accumulates"),
        ("loss.backward()\nif step > 9:\n    continue\noptimizer.step()", "leave out the update"),
        ("loss.backward()\noptimizer.param_groups[0]['lr'] = step\noptimizer.step()", "sets the learning rate"),
        ("loss.backward()\nif step > 9:\n    print(weights[0].grad)\noptimizer.step()", "reads its gradients"),
        ("loss.backward()\noptimizer.step()\nif step > 9:\n    loss.backward()", "more than one place"),
    ],
)
def test_an_update_in_backward_is_left_out_where_it_would_train_differently(propose, step, reason):
    assert reason in propose(job_with(step))["UpdateInBackward"].obstacle


def test_shards_are_made_before_the_model_is_moved_or_its_weights_are_listed(propose):
    lines = job_with(PLAIN).split("\n")
    assert {lines[it.line - 1] for it in propose(job_with(PLAIN))["Sharding"].insertions} == {'model.to("cuda")'}


def test_lines_go_where_they_run_once_for_each_model(propose):
    proposals = propose("""
        def train(net):
            for _ in range(2):
                net(torch.ones(2, device="cuda"))
        for width in [2, 3]:
            train(torch.nn.Linear(2, width, device="cuda"))
    """)
    [insertion] = proposals["Autocast"].insertions
    assert (insertion.line, insertion.indent, insertion.code.split(" = ")[0]) == (3, "    ", "net.forward")


def test_a_job_that_checkpoints_is_told_so(propose):
    call = "model(torch.randn(4, 8, device="
    code = job_with(PLAIN).replace(call, "checkpoint(model, use_reentrant=False, input=torch.randn(4, 8, device=")
    assert propose("\nfrom torch.utils.checkpoint import checkpoint" + code)["Checkpointing"].is_done


def test_the_blocks_are_those_inside_the_stages():
    model = nn.Transformer(8, 2, num_encoder_layers=2, num_decoder_layers=3, dim_feedforward=8, batch_first=True)
    items = blocks.items_for(blocks.repeated_blocks(model), model)
    assert blocks.loop_over("it", items, "net") == ["for it in [*net.encoder.layers, *net.decoder.layers]:"]


def test_no_segment_begins_with_an_op_in_place():
    chain = nn.Sequential(*(layer for _ in range(5) for layer in [nn.Linear(2, 2), nn.ReLU(inplace=True)]))
    assert len(chain) // blocks.segments_of(chain) % 2 == 0
