"""The serving example gives the tokens that transformers gives each prompt alone on the CPU."""

import os
import runpy

import models
import torch
import transformers

serve = runpy.run_path("examples/serve.py")["serve"]


def test_several_prompts_with_a_paged_cache_and_a_captured_step():
    real = bool(os.environ.get("OPZERO_TEST_REAL_WEIGHTS"))
    job = models.llama(real=real)
    prompts = [torch.randint(3, 97, (length,)).tolist() for length in (14, 1, 35)]
    if real:
        tokenizer = transformers.AutoTokenizer.from_pretrained(models.SMOLLM)
        texts = ["Once upon a time", "A", "The three longest rivers of Europe, in order, are" * 2]
        prompts = tokenizer(texts)["input_ids"]
    count = 32 if real else 5
    job.model.generation_config.eos_token_id = None
    wanted = [
        job.model.generate(torch.tensor([prompt]), max_new_tokens=count, do_sample=False)[
            0, -count:
        ].tolist()
        for prompt in prompts
    ]
    assert serve(job.on("npu").model, prompts, count) == wanted
