"""Two devices, in a process of its own since it must start with the variable."""

import os
import subprocess
import sys
import time

import printing
import pytest
import torch

SKIPPED = 77


def use_two_devices():
    if torch.npu.device_count() < 2:
        sys.exit(SKIPPED)
    assert torch.npu.get_device_properties(1).name == "Ascend950"
    free, total = torch.npu.mem_get_info(1)
    assert 0 < free <= total

    pinned = torch.arange(6.0).pin_memory()
    near = pinned.to("npu:0", non_blocking=True)
    stream = torch.npu.Stream(device=1)
    with torch.npu.stream(stream):
        far = near.to("npu:1") * 2
    stream.record_event().synchronize()
    assert far.to("npu:0").cpu().equal(pinned * 2)

    # Each pass destroys an event on one device's thread while the other's may yet wait for it.
    for _ in range(300):
        x = torch.ones(3, device="npu:1", requires_grad=True)
        ((x * x).to("npu:0") * 3).sum().backward()
        assert x.grad.tolist() == [6, 6, 6]


def test_tensors_and_gradients_cross_devices_and_nothing_is_printed():
    result = subprocess.run(
        [sys.executable, __file__],
        env=os.environ | {"OPZERO_DEVICES": "2"},
        capture_output=True,
        text=True,
        check=False,
    )
    if result.returncode == SKIPPED and os.environ.get("OPZERO_FLAVOR") == "cuda":
        pytest.skip("there is no second GPU")
    assert (result.returncode, printing.before_exit(result.stderr)) == (0, "")


def test_a_tensor_of_rank_9_is_refused_by_its_rank():
    with pytest.raises(RuntimeError, match="rank 9"):
        torch.ones((1,) * 9).npu().abs()


if __name__ == "__main__":
    use_two_devices()
    time.sleep(0.5)  # PyTorch aborts if its autograd thread still frees a tensor when Python ends.
