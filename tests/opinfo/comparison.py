"""Runs one of PyTorch's samples on both sides, and says how it went."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import torch
from differences import deliberate_difference
from torch.testing._comparison import default_tolerances
from torch.testing._internal.common_device_type import precisionOverride, toleranceOverride
from torch.testing._internal.common_methods_invocations import op_db
from torch.testing._internal.opinfo.core import DecorateInfo
from torch.utils._pytree import tree_leaves, tree_map_only
from translations import Form, NoCounterpartError, OtherFormError

Tensors = list[torch.Tensor]

AGREES = "Within PyTorch's tolerance"
NEARER = "Outside it, but no further from the float64 result than PyTorch is"
AGREES_AS_CUDA = "Outside it, but within the one that PyTorch gives the op on CUDA"
MATCHES = (AGREES, NEARER, AGREES_AS_CUDA)
DIFFERS = "Differ: "
NO_DTYPE = "Not run: a dtype that the operator does not take"
NO_COUNTERPART = "Not run: "

ENTRIES = {f"{op.name}/{op.variant_test_name}".rstrip("/"): op for op in op_db}
# PyTorch's tests that compare an op's values with another implementation's. None stands for all.
VALUE_TESTS = (None, "test_comprehensive", "test_noncontiguous_samples", "test_numpy_refs")


@dataclass(frozen=True)
class Case:
    form: Form
    dtype: torch.dtype
    number: int
    layout: str
    args: tuple[Any, ...]
    kwargs: dict[str, Any]

    def __str__(self) -> str:
        shown = tree_map_only(torch.Tensor, lambda x: list(x.shape), (self.args, self.kwargs))
        form = f"{self.form.entry} {self.form.label}".strip()
        return f"{form}, {self.dtype}, sample {self.number}, {self.layout}: {shown}"


def cases_of(form: Form) -> Iterator[Case]:
    op = ENTRIES[form.entry]
    for dtype in sorted(op.supported_dtypes("cpu"), key=str):
        for number, given in enumerate(op.sample_inputs("cpu", dtype)):
            for layout, sample in (("as given", given), ("with gaps", given.noncontiguous())):
                yield Case(form, dtype, number, layout, (sample.input, *sample.args), sample.kwargs)


def tolerances(case: Case, result: torch.Tensor, device: str) -> dict[str, float]:
    """torch.testing's for the result's dtype, or the entry's own where that is wider."""
    rtol, atol = default_tolerances(result)
    for info in ENTRIES[case.form.entry].decorators if rtol else ():
        if not isinstance(info, DecorateInfo):
            info = DecorateInfo(info)
        if info.test_name not in VALUE_TESTS or info.device_type not in (None, device):
            continue
        if not info.active_if or (info.dtypes is not None and case.dtype not in info.dtypes):
            continue
        for override in info.decorators:
            if isinstance(override, precisionOverride):
                atol = max(atol, override.d.get(case.dtype, 0))
            elif isinstance(override, toleranceOverride) and case.dtype in override.d:
                wider = override.d[case.dtype]
                rtol, atol = max(rtol, wider.rtol), max(atol, wider.atol)
    return {"rtol": rtol, "atol": atol}


def is_close(case: Case, ours: Tensors, theirs: Tensors, device: str) -> bool:
    return all(
        torch.isclose(our, their, equal_nan=True, **tolerances(case, their, device)).all()
        for our, their in zip(ours, theirs, strict=True)
    )


def is_nearer(case: Case, ours: Tensors, theirs: Tensors) -> bool:
    """Whether each element is within tolerance of PyTorch's, or at least as near to the truth."""

    def widened(x: torch.Tensor) -> torch.Tensor:
        return x.double() if x.is_floating_point() else x

    args, kwargs = tree_map_only(torch.Tensor, widened, (case.args, case.kwargs))
    truths = tree_leaves(case.form.theirs(ENTRIES[case.form.entry], *args, **kwargs))
    for our, their, truth in zip(ours, theirs, truths, strict=True):
        fine = torch.isclose(our, their, equal_nan=True, **tolerances(case, their, "cpu"))
        if our.is_floating_point() and truth.dtype == torch.float64:
            fine |= (our - truth).abs() <= (their - truth).abs()
        if not fine.all():
            return False
    return True


def compare(case: Case, module: Any) -> str:
    theirs = tree_leaves(case.form.theirs(ENTRIES[case.form.entry], *case.args, **case.kwargs))
    ours = tree_leaves(case.form.ours(module, *case.args, **case.kwargs))
    kinds = [[(result.shape, result.dtype) for result in side] for side in (ours, theirs)]
    if kinds[0] != kinds[1]:
        raise AssertionError(f"the results are {kinds[0]}, but PyTorch's are {kinds[1]}")
    if is_close(case, ours, theirs, "cpu"):
        return AGREES
    if is_nearer(case, ours, theirs):
        return NEARER
    if is_close(case, ours, theirs, "cuda"):
        return AGREES_AS_CUDA
    wrong = [(our != their).nonzero()[:3].tolist() for our, their in zip(ours, theirs, strict=True)]
    raise AssertionError(f"the results are out of tolerance, and first differ at {wrong}")


def outcome_of(case: Case, module: Any) -> str | None:
    """One of the headings above, or None if the form does not apply. Any other result raises."""
    try:
        return compare(case, module)
    except OtherFormError:
        return None
    except NoCounterpartError as lacking:
        return f"{NO_COUNTERPART}{lacking}"
    except (AssertionError, TypeError, ValueError) as error:
        if reason := deliberate_difference(case.form.entry, case.args, case.kwargs, error):
            return DIFFERS + reason
        if isinstance(error, TypeError) and re.match(r"aclnn\w+: \w+ has (a )?dtype", str(error)):
            return NO_DTYPE
        raise
