"""`Trainer` gathers the logits of the whole evaluation set for `compute_metrics`, first at step 500.

After https://github.com/huggingface/transformers/issues/15466. `--fixed` reduces each batch's logits first.
"""

import sys
import tempfile

import torch
from transformers import BertConfig, BertForMaskedLM, Trainer, TrainingArguments

FIXED = "--fixed" in sys.argv


def rows(count):
    return [{"input_ids": tokens, "labels": tokens} for tokens in torch.randint(1000, 30522, (count, 128))]


def predicted_tokens(logits, labels):
    return logits.argmax(-1)


def accuracy(result):
    tokens = result.predictions if FIXED else result.predictions.argmax(-1)
    return {"accuracy": float((tokens == result.label_ids).mean())}


config = BertConfig(hidden_size=256, num_hidden_layers=4, num_attention_heads=4, intermediate_size=1024)
arguments = TrainingArguments(
    tempfile.mkdtemp(),
    num_train_epochs=3,
    per_device_train_batch_size=16,
    per_device_eval_batch_size=16,
    eval_strategy="steps",
    eval_steps=500,
    save_strategy="no",
    report_to="none",
)
trainer = Trainer(
    BertForMaskedLM(config),
    arguments,
    train_dataset=rows(8000),
    eval_dataset=rows(2000),
    compute_metrics=accuracy,
    preprocess_logits_for_metrics=predicted_tokens if FIXED else None,
)
trainer.train()
