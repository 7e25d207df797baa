"""A mixture of experts trains with the fused operators on `npu` as a plain one does on the CPU."""

import torch
import torch_npu
from torch.nn.functional import mse_loss, rms_norm, silu

TOKENS, WIDTH, HIDDEN, EXPERTS, K, LAYERS, STEPS = 40, 16, 24, 6, 2, 2, 4
EPSILON = 1e-6


class GroupedLinear(torch.autograd.Function):
    """torch_npu gives npu_grouped_matmul no gradient, so each of its users writes this."""

    @staticmethod
    def forward(ctx, x, weight, ends):
        ctx.save_for_backward(x, weight, ends)
        return grouped(x, weight, ends, 0)

    @staticmethod
    def backward(ctx, grad):
        x, weight, ends = ctx.saved_tensors
        return grouped(grad, weight.mT, ends, 0), grouped(x.T, grad, ends, 2), None


def grouped(a, b, ends, axis):
    return torch_npu.npu_grouped_matmul([a], [b], group_list=ends, split_item=2, group_type=axis)[0]


def fused_layer(x, gamma, router, up, down):
    normal = torch_npu.npu_rms_norm(x, gamma, EPSILON)[0]
    logits = normal @ router
    # Gating and routing have no gradients either, so they give only the choices and their counts.
    experts = torch_npu.npu_moe_gating_top_k_softmax(logits.detach(), k=K)[1]
    ends = torch_npu.npu_moe_init_routing_v2(
        normal.detach(),
        experts,
        expert_num=EXPERTS,
        expert_tokens_num_flag=True,
        active_expert_range=[0, EXPERTS],
    )[2]
    rows, places = torch_npu.npu_moe_token_permute(normal, experts)
    rows = GroupedLinear.apply(
        torch_npu.npu_swiglu(GroupedLinear.apply(rows, up, ends)), down, ends
    )
    probs = logits.softmax(-1).gather(1, experts.long())
    return x + torch_npu.npu_moe_token_unpermute(rows, places, probs)


def plain_layer(x, gamma, router, up, down):
    normal = rms_norm(x, [WIDTH], gamma, EPSILON)
    probs, experts = (normal @ router).softmax(-1).topk(K)
    for expert in range(EXPERTS):
        gate, value = (normal @ up[expert]).chunk(2, -1)
        share = (probs * (experts == expert)).sum(1, keepdim=True)
        x = x + share * (silu(gate) * value @ down[expert])
    return x


def train(layer, device):
    """Each step's loss and gradients."""
    torch.manual_seed(0)
    x, target = torch.randn(2, TOKENS, WIDTH).to(device)
    shapes = [(WIDTH, EXPERTS), (EXPERTS, WIDTH, 2 * HIDDEN), (EXPERTS, HIDDEN, WIDTH)]
    layers = [
        [
            p.to(device).requires_grad_()
            for p in (torch.rand(WIDTH) + 0.5, *(torch.randn(shape) / 4 for shape in shapes))
        ]
        for _ in range(LAYERS)
    ]
    parameters = [p for each in layers for p in each]
    optimizer = torch.optim.SGD(parameters, lr=0.3, foreach=False)
    steps = []
    for _ in range(STEPS):
        optimizer.zero_grad()
        y = x
        for each in layers:
            y = layer(y, *each)
        loss = mse_loss(y, target)
        loss.backward()
        steps.append([loss.detach().cpu(), *(p.grad.cpu() for p in parameters)])
        optimizer.step()
    return steps


def test_losses_and_gradients_are_the_plain_models():
    ours, theirs = train(fused_layer, "npu"), train(plain_layer, "cpu")
    torch.testing.assert_close(ours, theirs)
    assert ours[-1][0] < 0.9 * ours[0][0]
    assert all(gradient.any() for gradient in ours[0][1:])
