"""Serves several prompts at once, as one would on Ascend: `opzero run -- python serve.py`.

The prompts go through the model packed together. Their keys and values lie in a paged cache, and
each further token of them all is one replay of a captured graph.
"""

import argparse
import itertools
from collections.abc import Callable

import torch
import torch_npu
import transformers
from torch import Tensor, nn

PAGE = 16

# From a layer's number, and its queries, keys and values as [tokens, heads, head size].
Attend = Callable[[int, Tensor, Tensor, Tensor], Tensor]


def normalized(x: Tensor, norm: nn.Module) -> Tensor:
    result: Tensor = torch_npu.npu_rms_norm(x, norm.weight, norm.variance_epsilon)[0]
    return result


class Server:
    """Greedy decoding of a Llama, for a fixed number of sequences."""

    def __init__(self, model: transformers.LlamaForCausalLM, sequences: int, longest: int) -> None:
        self.model = model
        config = model.config
        self.options = {
            "num_heads": config.num_attention_heads,
            "num_key_value_heads": config.num_key_value_heads,
            "scale": config.head_dim**-0.5,
        }
        width = -(-longest // PAGE)
        shape = (config.num_hidden_layers, 2, sequences * width, PAGE, config.num_key_value_heads)
        self.cache = torch.zeros(*shape, config.head_dim, dtype=model.dtype, device="npu")
        self.free_pages = list(range(sequences * width))
        self.pages: list[list[int]] = [[] for _ in range(sequences)]
        self.table = torch.full((sequences, width), -1, dtype=torch.int32, device="npu")
        self.places = torch.arange(width * PAGE, device="npu")
        self.cos, self.sin = model.model.rotary_emb(self.cache, self.places[None])

    def slot(self, sequence: int, position: int) -> int:
        """Where a token's key and value go. A sequence takes a page only when it needs it."""
        pages = self.pages[sequence]
        if position // PAGE == len(pages):
            pages.append(self.free_pages.pop())
            self.table[sequence, len(pages) - 1] = pages[-1]
        return pages[position // PAGE] * PAGE + position % PAGE

    def forward(self, tokens: Tensor, positions: Tensor, slots: Tensor, attend: Attend) -> Tensor:
        x = self.model.model.embed_tokens(tokens)
        cos, sin = (angles[:, positions, None] for angles in (self.cos, self.sin))
        for number, layer in enumerate(self.model.model.layers):
            attention, mlp = layer.self_attn, layer.mlp
            y = normalized(x, layer.input_layernorm)
            q, k, v = (
                project(y).view(len(y), -1, attention.head_dim)
                for project in (attention.q_proj, attention.k_proj, attention.v_proj)
            )
            q, k = (torch_npu.npu_rotary_mul(heads[None], cos, sin)[0] for heads in (q, k))
            torch_npu.npu_scatter_pa_kv_cache(k, v, *self.cache[number], slots, cache_mode="Norm")
            x = x + attention.o_proj(attend(number, q, k, v).flatten(1))
            x = x + mlp(normalized(x, layer.post_attention_layernorm))
        return normalized(x, self.model.model.norm)

    def choose(self, x: Tensor) -> Tensor:
        tokens: Tensor = self.model.lm_head(x).argmax(-1)
        return tokens

    def read(self, prompts: list[list[int]]) -> Tensor:
        """The token that follows each prompt."""
        ends = list(itertools.accumulate(map(len, prompts)))

        def attend(_: int, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
            lengths = {"actual_seq_lengths": ends, "actual_seq_lengths_kv": ends}
            result: Tensor = torch_npu.npu_fused_infer_attention_score(
                q, k, v, input_layout="TND", sparse_mode=3, **lengths, **self.options
            )[0]
            return result

        columns = [
            (token, position, self.slot(sequence, position))
            for sequence, prompt in enumerate(prompts)
            for position, token in enumerate(prompt)
        ]
        tokens, positions, slots = torch.tensor(columns, dtype=torch.int32).T.contiguous().npu()
        x = self.forward(tokens, positions, slots, attend)
        return self.choose(x[torch.tensor(ends).npu() - 1])

    def step(self, tokens: Tensor, positions: Tensor, slots: Tensor) -> Tensor:
        # A graph would keep a list of lengths as it was. A mask is worked out in each replay.
        unwritten = self.places > positions[:, None]

        def attend(number: int, q: Tensor, _k: Tensor, _v: Tensor) -> Tensor:
            paging = {"block_table": self.table, "block_size": PAGE, "atten_mask": unwritten}
            result: Tensor = torch_npu.npu_fused_infer_attention_score(
                q.view(len(q), 1, -1),
                *self.cache[number].flatten(3),
                input_layout="BSH",
                actual_seq_lengths_kv=[len(self.places)] * len(q),
                **paging,
                **self.options,
            )[0]
            return result

        return self.choose(self.forward(tokens, positions, slots, attend))


def serve(
    model: transformers.LlamaForCausalLM, prompts: list[list[int]], count: int
) -> list[list[int]]:
    """The next `count` tokens of each prompt. The model is on `npu`."""
    server = Server(model.requires_grad_(False), len(prompts), max(map(len, prompts)) + count)
    chosen = [server.read(prompts)]
    tokens = torch.empty_like(chosen[0])
    places = torch.empty(2, len(prompts), dtype=torch.int32, device="npu")
    graph = torch_npu.npu.NPUGraph()
    with torch_npu.npu.graph(graph):
        following = server.step(tokens, places[0], places[1])
    for done in range(count - 1):
        positions = [len(prompt) + done for prompt in prompts]
        slots = list(itertools.starmap(server.slot, enumerate(positions)))
        tokens.copy_(chosen[-1])
        places.copy_(torch.tensor([positions, slots], dtype=torch.int32))
        graph.replay()
        chosen.append(following.clone())
    answers: list[list[int]] = torch.stack(chosen, 1).tolist()
    return answers


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    questions = ["Why is the sky blue?", "Hello!", "Name three rivers, and the seas they reach."]
    parser.add_argument("questions", nargs="*", default=questions)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct", help="a Llama")
    parser.add_argument("--tokens", type=int, default=32, help="the most in an answer")
    options = parser.parse_args()
    if options.tokens < 1:
        parser.error("--tokens must be at least 1")

    tokenizer = transformers.AutoTokenizer.from_pretrained(options.model)
    model = transformers.LlamaForCausalLM.from_pretrained(options.model, dtype=torch.float32)
    chats = [[{"role": "user", "content": question}] for question in options.questions]
    prompts = tokenizer.apply_chat_template(chats, add_generation_prompt=True)["input_ids"]
    answers = serve(model.to("npu"), prompts, options.tokens)
    for question, answer in zip(options.questions, answers, strict=True):
        text = tokenizer.decode(answer).partition(tokenizer.eos_token)[0]
        print(f"> {question}\n{text}\n")


if __name__ == "__main__":
    main()
