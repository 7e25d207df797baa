"""Calls that torch_npu makes only when the device has a 910B name."""

import torch
import torch_npu


def test_rotary_by_a_matrix():
    x, (cos, sin), matrix = torch.randn(2, 5, 3, 8), torch.randn(2, 1, 5, 1, 8), torch.randn(8, 8)
    ours = torch_npu.npu_rotary_mul(x.npu(), cos.npu(), sin.npu(), rotate=matrix.npu())
    torch.testing.assert_close(ours.cpu(), x * cos + x @ matrix * sin)


def test_each_replay_drops_what_the_next_call_would():
    x = torch.ones(1000).npu()
    graph = torch.npu.NPUGraph()
    with torch.npu.graph(graph):
        captured = torch.nn.functional.dropout(x, 0.5)
    torch.npu.manual_seed(5)
    eager = [torch.nn.functional.dropout(x, 0.5).cpu() for _ in range(2)]
    assert not torch.equal(*eager)
    torch.npu.manual_seed(5)
    for wanted in eager:
        graph.replay()
        assert torch.equal(captured.cpu(), wanted)
