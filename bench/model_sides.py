"""The ways to run a whole model: opzero's back end and its peers."""

import copy
from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch
from model_workloads import Call, Inputs
from torch._inductor import config as inductor

Turn = Callable[[], Inputs]

EAGER, INDUCTOR, OPZERO = "eager", "Inductor", "opzero"
FROZEN_INDUCTOR, ONNX_RUNTIME, FROZEN_OPZERO = "frozen Inductor", "ONNX Runtime", "frozen opzero"
# Each of our sides, with the peers that may assume as much of the weights.
RIVALS = {OPZERO: (EAGER, INDUCTOR), FROZEN_OPZERO: (EAGER, FROZEN_INDUCTOR, ONNX_RUNTIME)}


def compiled(side: str, module: Call) -> Callable[..., Inputs]:
    whole = partial(torch.compile, module, fullgraph=True, dynamic=False)
    if side == EAGER:
        return module
    if side in RIVALS:
        options = {"strict": True, "freeze": side == FROZEN_OPZERO}
        return whole(backend="opzero", options=options)  # type: ignore[no-any-return]
    # Dynamo reads this setting too, and does not see it among the options.
    freezing = {"freezing": side == FROZEN_INDUCTOR}
    return inductor.patch(freezing)(whole(options=freezing))  # type: ignore[no-any-return]


def inference(side: str, module: Call, inputs: Inputs) -> Turn:
    return partial(torch.no_grad()(compiled(side, module)), *inputs)


def training(side: str, module: Call, inputs: Inputs) -> Turn:
    """A step of PyTorch's own fused AdamW, which gives the loss and the gradients."""
    module = copy.deepcopy(module)
    forward, weights = compiled(side, module), list(module.parameters())
    optimizer = torch.optim.AdamW(weights, lr=2e-5, fused=True)

    def step() -> Inputs:
        optimizer.zero_grad()
        (loss,) = forward(*inputs)
        loss.backward()
        optimizer.step()
        return loss.detach(), *(weight.grad for weight in weights)

    return step


def on_onnx_runtime(module: Call, inputs: Inputs, path: Path) -> Turn:
    """Exports the model, unless `path` has it already."""
    import onnxruntime

    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        with torch.no_grad():
            torch.onnx.export(module, inputs, path, verbose=False)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    # Its threads would spin far into the next side's turn.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    session = onnxruntime.InferenceSession(path, options)
    feed = {entry.name: x.numpy() for entry, x in zip(session.get_inputs(), inputs, strict=True)}
    return lambda: tuple(map(torch.from_numpy, session.run(None, feed)))
