"""Windows and resampling at sizes and settings that OpInfo's samples leave out."""

import math
import os
import subprocess
import sys
from functools import partial

import pytest
import torch
import torch_npu  # noqa: F401
from torch.nn import functional


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def agree(function, *tensors):
    """Forward and backward."""
    results = []
    for device in ("npu", "cpu"):
        inputs = [x.detach().to(device).requires_grad_(x.is_floating_point()) for x in tensors]
        y = function(*inputs)
        if y.requires_grad:
            y.backward(torch.arange(y.numel()).cos().view(y.shape).to(device, y.dtype))
        results.append([y, *(x.grad for x in inputs if y.requires_grad)])
    for ours, theirs in zip(*results, strict=True):
        # Positions are rounded in float32, so the error follows the largest element.
        largest = max(1, float(theirs.detach().abs().nan_to_num(0, 0).max()))
        tolerance = {"rtol": 0, "atol": 2**-16 * largest} if theirs.is_floating_point() else {}
        torch.testing.assert_close(ours.cpu(), theirs, equal_nan=True, **tolerance)


@pytest.mark.parametrize(
    ("mode", "axes", "antialias"),
    [(mode, axes, False) for mode in ("nearest", "nearest-exact") for axes in (1, 2, 3)]
    + [("linear", 1, False), ("trilinear", 3, False)]
    + [(mode, 2, antialias) for mode in ("bilinear", "bicubic") for antialias in (False, True)],
)
def test_interpolate(mode, axes, antialias):
    x = torch.randn(2, 5, *(7, 11, 21)[-axes:])
    resized = partial(functional.interpolate, mode=mode, antialias=antialias)
    for factor in (0.3, 1.7, 2):
        agree(partial(resized, scale_factor=factor), x)
    corners = None if "nearest" in mode else True
    agree(partial(resized, size=(1, 30, 9)[-axes:], align_corners=corners), x)


@pytest.mark.parametrize("shape", [(4,), (4, 4), (4, 140), (4, 4, 4)])
@pytest.mark.parametrize("factor", [1.1, 2.1])
def test_nearest_by_a_fraction_that_keeps_or_doubles_a_length(shape, factor):
    x = torch.randn(1, 2, *shape)
    agree(lambda x: functional.interpolate(x.detach(), scale_factor=factor), x)


@pytest.mark.parametrize("axes", [2, 3])
def test_pools(axes):
    x = torch.randn(2, 5, *(5, 10, 19)[-axes:])
    average, largest, adaptive_average, adaptive_largest = (
        getattr(functional, f"{name}_pool{axes}d")
        for name in ("avg", "max", "adaptive_avg", "adaptive_max")
    )
    for with_padding in (False, True):
        agree(lambda x, flag=with_padding: average(x, 3, 2, 1, True, flag), x)
    agree(lambda x: adaptive_average(x, (2, 13, 9)[-axes:]), x)
    agree(lambda x: largest(x, 3, 2, 1, 2, True), (100 * x).int())
    x[0, 0] = -math.inf
    x[1, 2, ..., 3] = math.nan
    agree(lambda x: largest(x, 3, 2, 1, 2, True), x)
    agree(lambda x: adaptive_largest(x, (2, 13, 9)[-axes:]), x)


def test_fold():
    agree(lambda x: functional.fold(x, (9, 12), (3, 2), (2, 3), 1, 2), torch.randn(2, 30, 24))
    for settings in [((2, 5), 3, 2, 1), (4, 1, 0, 4), ((1, 40), 1, 1, (2, 3))]:
        columns = functional.unfold(torch.randn(1, 2, 5, 70), *settings)
        agree(lambda x, settings=settings: functional.fold(x, (5, 70), *settings), columns)


@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
@pytest.mark.parametrize(("mode", "axes"), [("bicubic", 2), ("bilinear", 3)])
def test_grid_sample_of_many_channels(mode, axes, padding):
    x, grid = torch.randn(2, 23, *(3, 4, 5)[-axes:]), 1.5 * torch.randn(2, *[4] * axes, axes)
    agree(lambda x, grid: functional.grid_sample(x, grid, mode, padding, False), x, grid)


@pytest.mark.parametrize("corners", [False, True])
def test_affine_grid(corners):
    agree(lambda theta: functional.affine_grid(theta, (2, 1, 4, 7), corners), torch.randn(2, 2, 3))
    # torch_npu has no gradient for three dimensions.
    size = (2, 1, 3, 1, 6)
    agree(lambda x: functional.affine_grid(x.detach(), size, corners), torch.randn(2, 3, 4))


def test_max_pool_with_a_mask():
    environment = os.environ | {"OPZERO_SOC": "Ascend910B3"}
    subprocess.run([sys.executable, __file__], env=environment, check=True)


if __name__ == "__main__":
    # PyTorch aborts if its autograd thread still frees a tensor when Python ends.
    torch.autograd.set_multithreading_enabled(False)
    images = torch.randn(2, 3, 9, 11)
    assert functional.max_pool2d(images.npu(), 2, return_indices=True)[1].dtype == torch.int8
    agree(lambda x: functional.max_pool2d(x, 3, 2, 1, ceil_mode=True), images)
    agree(lambda x: functional.max_pool2d(x, 1), images[0])
