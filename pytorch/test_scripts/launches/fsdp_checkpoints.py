"""The first FSDP saves and loads its state in each of its ways. Rank 0 prints what each takes of its GPU."""

import os
import warnings

import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from torch import nn
from torch.distributed.checkpoint.optimizer import load_sharded_optimizer_state_dict
from torch.distributed.fsdp import FullyShardedDataParallel as FSDP
from torch.distributed.fsdp import StateDictType
from torch.distributed.fsdp.wrap import ModuleWrapPolicy


class Block(nn.Sequential):
    def __init__(self):
        super().__init__(*(nn.Linear(512, 512, device="cuda") for _ in range(4)))


warnings.simplefilter("ignore")
dist.init_process_group("nccl")
torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))

for use_orig_params in [True, False]:
    model = nn.Sequential(Block(), Block())
    if use_orig_params:
        # It covers the first ranks' shards of its block.
        model[0][0].requires_grad_(False)
    trainable = {name: parameter.shape for name, parameter in model.named_parameters() if parameter.requires_grad}
    model = FSDP(model, auto_wrap_policy=ModuleWrapPolicy({Block}), use_orig_params=use_orig_params)
    optimizer = torch.optim.AdamW(model.parameters())

    for kind in [StateDictType.FULL_STATE_DICT, StateDictType.SHARDED_STATE_DICT]:
        model(torch.randn(8, 512, device="cuda")).sum().backward()
        optimizer.step()
        optimizer.zero_grad()

        with FSDP.state_dict_type(model, kind):
            torch.cuda.reset_peak_memory_stats()
            before = torch.cuda.memory_allocated()
            saved = FSDP.optim_state_dict(model, optimizer)
            if dist.get_rank() == 0:
                print(f"{use_orig_params} {kind.name} takes {(torch.cuda.max_memory_allocated() - before) >> 10} KiB")
            assert {name: state["exp_avg"].size() for name, state in saved["state"].items()} == trainable
            assert all(state["step"] >= 1 for state in saved["state"].values())

            if kind == StateDictType.SHARDED_STATE_DICT:
                folder = f"checkpoint-{use_orig_params}"
                dcp.save({"optimizer": saved}, checkpoint_id=folder)
                reader = dcp.FileSystemReader(folder)
                saved = load_sharded_optimizer_state_dict(model.state_dict(), "optimizer", reader)["optimizer"]
            optimizer.load_state_dict(FSDP.optim_state_dict_to_load(model, optimizer, saved))
            del saved
dist.destroy_process_group()
