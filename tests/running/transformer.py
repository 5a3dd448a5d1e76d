"""A tiny decoder with a nested key-value cache. The tests copy this file, and name it as a reference."""

import torch
from torch import nn

WIDTH, HEADS, WORDS = 16, 2, 11


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.before, self.after = nn.LayerNorm(WIDTH), nn.LayerNorm(WIDTH)
        self.qkv, self.out = nn.Linear(WIDTH, 3 * WIDTH), nn.Linear(WIDTH, WIDTH)
        self.up, self.down = nn.Linear(WIDTH, 2 * WIDTH), nn.Linear(2 * WIDTH, WIDTH)

    def forward(self, x, past, scale):
        q, k, v = (part.unflatten(2, (HEADS, -1)).transpose(1, 2) for part in self.qkv(self.before(x)).chunk(3, 2))
        k, v = torch.cat([past["key"], k], 2), torch.cat([past["value"], v], 2)
        weights = (q @ k.transpose(2, 3) * scale).softmax(-1)
        x = x + self.out((weights @ v).transpose(1, 2).flatten(2))
        return x + self.down(nn.functional.gelu(self.up(self.after(x)))), {"key": k, "value": v}


class Decoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.words, self.head = nn.Embedding(WORDS, WIDTH), nn.Linear(WIDTH, WORDS)
        self.blocks = nn.ModuleList(Block() for _ in range(2))

    def forward(self, ids, mask=None, past=None, scale=0.35):
        x, present = self.words(ids), []
        for block, cached in zip(self.blocks, past, strict=True):
            x, cached = block(x, cached, scale)
            present.append(cached)
        return {"logits": self.head(x), "attentions": None, "present": present}


def build():
    torch.manual_seed(1)
    past = [{name: torch.randn(2, HEADS, 5, WIDTH // HEADS) for name in ("key", "value")} for _ in range(2)]
    return Decoder().eval(), (torch.randint(WORDS, (2, 3)),), {"past": past}
