"""Many LoRA adapters are evaluated in turn on one base model, which keeps them all.

After https://github.com/huggingface/peft/issues/738. `--fixed` deletes each after its turn.
"""

import sys

import torch
from peft import LoraConfig, get_peft_model
from transformers import LlamaConfig, LlamaForCausalLM

FIXED = "--fixed" in sys.argv


def lora():
    return LoraConfig(r=64, target_modules=["q_proj", "k_proj", "v_proj", "o_proj"], task_type="CAUSAL_LM")


@torch.no_grad()
def evaluate(model, batches):
    losses = [model(input_ids=batch.cuda(), labels=batch.cuda()).loss.item() for batch in batches]
    return sum(losses) / len(losses)


config = LlamaConfig(hidden_size=1024, intermediate_size=2816, num_hidden_layers=4, num_attention_heads=16)
with torch.device("cuda"):
    base = LlamaForCausalLM(config)
model = get_peft_model(base, lora())
batches = torch.randint(32_000, (60, 4, 256))
scores = {}
for number in range(100):
    name = f"candidate_{number}"
    model.add_adapter(name, lora())
    model.set_adapter(name)
    scores[name] = evaluate(model.eval(), batches)
    if FIXED:
        model.set_adapter("default")
        model.delete_adapter(name)
print(min(scores, key=scores.get))
