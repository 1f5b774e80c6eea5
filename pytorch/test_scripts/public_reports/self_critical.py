"""A captioner trains on the true captions for five epochs. Then it samples its own, with a graph for every prefix.

After https://github.com/ruotianluo/self-critical.pytorch/issues/208. `--fixed` samples 5 for an image, and not 16.
"""

import sys

import torch
import torch.nn.functional as F
from torch import nn

SAMPLES = 5 if "--fixed" in sys.argv else 16
WORDS = 9488
LENGTH = 30
SELF_CRITICAL_FROM = 5


class Captioner(nn.Module):
    def __init__(self):
        super().__init__()
        self.project = nn.Linear(2048, 512)
        self.embed = nn.Embedding(WORDS, 512)
        self.decoder = nn.TransformerDecoder(nn.TransformerDecoderLayer(512, 8, batch_first=True), 6)
        self.head = nn.Linear(512, WORDS)

    def decode(self, words, memory):
        mask = nn.Transformer.generate_square_subsequent_mask(words.shape[1], device=words.device)
        return self.decoder(self.embed(words), memory, tgt_mask=mask, tgt_is_causal=True)

    def cross_entropy(self, regions, captions):
        memory = self.project(regions).repeat_interleave(5, 0)
        logits = self.head(self.decode(captions[:, :-1], memory))
        return F.cross_entropy(logits.flatten(0, 1), captions[:, 1:].flatten())

    def self_critical(self, regions):
        memory = self.project(regions).repeat_interleave(SAMPLES, 0)
        words = torch.ones(len(memory), 1, dtype=torch.long, device="cuda")
        likelihood = 0
        for _ in range(LENGTH):
            scores = self.head(self.decode(words, memory)[:, -1]).log_softmax(-1)
            word = torch.multinomial(scores.detach().exp(), 1)
            likelihood = likelihood + scores.gather(1, word)[:, 0]
            words = torch.cat([words, word], 1)
        reward = torch.tensor([len(set(caption)) / LENGTH for caption in words.tolist()]).cuda()
        return -((reward - reward.mean()) * likelihood).mean()


model = Captioner().cuda()
optimizer = torch.optim.Adam(model.parameters(), lr=5e-4)
for epoch in range(8):
    for _ in range(600):
        regions = torch.rand(10, 36, 2048).cuda()
        if epoch < SELF_CRITICAL_FROM:
            loss = model.cross_entropy(regions, torch.randint(WORDS, (50, LENGTH + 1)).cuda())
        else:
            loss = model.self_critical(regions)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    print(epoch, loss.item())
