"""Greedy generation with a pretrained model from the hub."""

from transformers import AutoModelForCausalLM, AutoTokenizer

NAME = "distilbert/distilgpt2"
tokenizer = AutoTokenizer.from_pretrained(NAME)
model = AutoModelForCausalLM.from_pretrained(NAME).cuda()
prompt = tokenizer("The job ran out of memory because", return_tensors="pt").to("cuda")
tokens = model.generate(**prompt, max_new_tokens=20, do_sample=False)
print("tokens", tokens.shape[1])
