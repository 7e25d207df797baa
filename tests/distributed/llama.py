"""A small Llama as a sequence of layers, which a pipeline can cut anywhere."""

import torch
from torch import nn
from torch.nn import functional

WORDS, WIDTH, HIDDEN, HEAD, TOKENS, BLOCKS = 61, 32, 48, 8, 6, 2


def linear(inputs, outputs):
    return nn.Linear(inputs, outputs, bias=False)


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.attention_norm, self.mlp_norm = nn.RMSNorm(WIDTH, 1e-5), nn.RMSNorm(WIDTH, 1e-5)
        self.q, self.k, self.v, self.o = (linear(WIDTH, WIDTH) for _ in range(4))
        self.gate, self.up = linear(WIDTH, HIDDEN), linear(WIDTH, HIDDEN)
        self.down = linear(HIDDEN, WIDTH)
        angles = torch.outer(torch.arange(TOKENS), 1e4 ** -(torch.arange(0, HEAD, 2) / HEAD))
        self.register_buffer("cos", torch.cat([angles.cos(), angles.cos()], 1))
        self.register_buffer("sin", torch.cat([-angles.sin(), angles.sin()], 1))

    def rotated(self, x):
        return x * self.cos + x.roll(HEAD // 2, -1) * self.sin

    def forward(self, x):
        normed = self.attention_norm(x)
        q, k, v = (
            project(normed).unflatten(2, (-1, HEAD)).transpose(1, 2)
            for project in (self.q, self.k, self.v)
        )
        heads = functional.scaled_dot_product_attention(
            self.rotated(q), self.rotated(k), v, is_causal=True
        )
        x = x + self.o(heads.transpose(1, 2).flatten(2))
        normed = self.mlp_norm(x)
        return x + self.down(functional.silu(self.gate(normed)) * self.up(normed))


def make():
    torch.manual_seed(0)
    return nn.Sequential(
        nn.Embedding(WORDS, WIDTH),
        *(Block() for _ in range(BLOCKS)),
        nn.Sequential(nn.RMSNorm(WIDTH, 1e-5), linear(WIDTH, WORDS)),
    )


def blocks(model):
    return [layer for layer in model if isinstance(layer, Block)]


def batch(step):
    """Eight rows of tokens, and the token after each."""
    text = torch.randint(WORDS, (8, TOKENS + 1), generator=torch.Generator().manual_seed(step))
    return text[:, :-1].contiguous(), text[:, 1:].contiguous()


def loss(logits, targets):
    return functional.cross_entropy(logits.flatten(0, 1), targets.flatten())
