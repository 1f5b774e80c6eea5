"""Hugging Face's `Trainer`, with data-loader workers, evaluation, and a rotation of checkpoints."""

import torch
from transformers import GPT2Config, GPT2LMHeadModel, Trainer, TrainingArguments

rows = [{"input_ids": tokens, "labels": tokens} for tokens in torch.randint(1000, (128, 64))]
model = GPT2LMHeadModel(GPT2Config(vocab_size=1000, n_embd=128, n_layer=2, n_head=4, bos_token_id=0, eos_token_id=0))
arguments = TrainingArguments(
    "checkpoints",
    num_train_epochs=1,
    per_device_train_batch_size=8,
    dataloader_num_workers=2,
    bf16=True,
    eval_strategy="steps",
    eval_steps=8,
    save_steps=4,
    save_total_limit=1,
    report_to="none",
)
trainer = Trainer(model, arguments, train_dataset=rows, eval_dataset=rows[:16])
trainer.train()
trainer.save_model()
print("saved")
