"""A decoding loop of one's own, under `eval()` alone: the cache of each token keeps that of all before it.

After https://github.com/huggingface/transformers/issues/3141. `--fixed` switches autograd off.
"""

import sys

import torch
from transformers import GPT2Config, GPT2LMHeadModel

FIXED = "--fixed" in sys.argv

with torch.device("cuda"):
    model = GPT2LMHeadModel(GPT2Config()).eval()
tokens = torch.randint(50_000, (16, 128)).cuda()
past, reply = None, []
with torch.set_grad_enabled(not FIXED):
    for _ in range(500):
        output = model(tokens, past_key_values=past, use_cache=True)
        past = output.past_key_values
        tokens = output.logits[:, -1].argmax(-1, keepdim=True)
        reply.append(tokens.cpu())
print(torch.cat(reply, 1).shape)
