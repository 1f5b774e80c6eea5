"""Inference with a Hugging Face model, whose cache grows with each token."""

import sys

import torch
from transformers import LlamaConfig, LlamaForCausalLM

batch = int(sys.argv[1])
config = LlamaConfig(hidden_size=1024, intermediate_size=2048, num_hidden_layers=4, num_attention_heads=8)
with torch.device("cuda"):
    model = LlamaForCausalLM(config).bfloat16().eval()
    model.generate(torch.ones(batch, 1024, dtype=torch.long), max_new_tokens=16, min_new_tokens=16, do_sample=False)
