"""Prints training_step.txt: one training step of a residual block, as PyTorch computes it.

Run it with the Python of tools/environments/peers.yml.
"""

import torch
from torch.nn import functional

CHANNELS, FILTERS = 3, 5
# Each convolution's input channels, window and stride. The third is the shortcut.
LAYERS = {1: (CHANNELS, 3, 2), 2: (FILTERS, 3, 1), 3: (CHANNELS, 1, 2)}


def draw(*shape: int, low: float = -1.0, high: float = 1.0) -> torch.Tensor:
    """Multiples of 1/64, which print exactly and briefly."""
    return torch.randint(int(low * 64), int(high * 64) + 1, shape).double() / 64


def show(role: str, name: str, tensor: torch.Tensor) -> None:
    values = (f"{value:.8g}" for value in tensor.flatten().tolist())
    print(role, name, tensor.dim(), *tensor.shape, *values)


def relu(x: torch.Tensor) -> torch.Tensor:
    assert x.abs().min() > 1e-3, "rounding could flip a bit of the mask; take another seed"
    return functional.relu(x)


def main() -> None:
    torch.manual_seed(0)
    learned = {"x": draw(2, CHANNELS, 5, 6)}
    running = {}
    for n, (channels, window, _) in LAYERS.items():
        learned[f"w{n}"] = draw(FILTERS, channels, window, window)
        learned[f"scale{n}"] = draw(FILTERS, low=0.5, high=1.5)
        learned[f"bias{n}"] = draw(FILTERS)
        running[f"running_mean{n}"] = draw(FILTERS)
        running[f"running_var{n}"] = draw(FILTERS, low=0.5, high=1.5)
    gradient = draw(2, FILTERS, 3, 3)
    for name, tensor in {**learned, **running, "dout": gradient}.items():
        show("input", name, tensor)
    for tensor in learned.values():
        tensor.requires_grad_()

    def layer(n: int, x: torch.Tensor) -> torch.Tensor:
        _, window, stride = LAYERS[n]
        y = functional.conv2d(x, learned[f"w{n}"], stride=stride, padding=window // 2)
        statistics = running[f"running_mean{n}"], running[f"running_var{n}"]
        affine = learned[f"scale{n}"], learned[f"bias{n}"]
        return functional.batch_norm(y, *statistics, *affine, training=True, momentum=0.1, eps=1e-5)

    out = relu(layer(2, relu(layer(1, learned["x"]))) + layer(3, learned["x"]))
    out.backward(gradient)
    gradients = {f"d{name}": tensor.grad for name, tensor in learned.items()}
    for name, tensor in {"out": out, **gradients, **running}.items():
        show("result", name, tensor)


if __name__ == "__main__":
    main()
