"""Elementwise operators that are defined once, in Python, and run as one kernel on any flavor."""

import functools
import inspect
from collections.abc import Callable, Iterable
from typing import Any

from opzero._native import core
from opzero._types import Tensor
from opzero.expr import Expr, Operand, Term, term_of


def _number_terms(roots: Iterable[Term]) -> dict[Term, int]:
    """Numbers each term after its arguments, without recursion, since a chain may be long."""
    numbers: dict[Term, int] = {}
    pending = list(roots)
    while pending:
        if waiting := [term for term in pending[-1].arguments if term not in numbers]:
            pending += waiting
        else:
            numbers.setdefault(pending.pop(), len(numbers))
    return numbers


class Elementwise:
    """The operator that `elementwise` makes."""

    def __init__(self, formula: Callable[..., object]) -> None:
        functools.update_wrapper(self, formula)
        self._signature = inspect.signature(formula)
        declared = self._signature.parameters.values()
        if any(p.kind in (p.VAR_POSITIONAL, p.VAR_KEYWORD) or p.name == "out" for p in declared):
            raise TypeError("a definition has no *args, **kwargs or parameter named out")
        tensors = [p.name for p in declared if p.kind != p.KEYWORD_ONLY]
        self._scalars = [p.name for p in declared if p.kind == p.KEYWORD_ONLY]
        self._tensor_count = len(tensors)

        initial = [Term("Operand", number) for number in range(len(tensors))]
        operands = [Operand(term) for term in initial]
        scalars = {name: Expr(Term("Parameter", i)) for i, name in enumerate(self._scalars)}
        result = formula(*operands, **scalars)
        results = [] if result is None else [term_of(result)]
        writes = {i: x.term for i, x in enumerate(operands) if x.term is not initial[i]}
        if not results and not writes:
            raise ValueError("the definition neither returns nor writes anything")

        numbers = _number_terms([*results, *writes.values()])
        parameters = [(name, "InOut" if i in writes else "Input") for i, name in enumerate(tensors)]
        parameters += [(name, "Scalar") for name in self._scalars]
        parameters += [("out", "Output") for _ in results]
        self._wanted = (True,) * len(results)
        self._call = core.Operator(
            getattr(formula, "__name__", "elementwise"),
            parameters,
            [(term.kind, term.setting, [numbers[a] for a in term.arguments]) for term in numbers],
            [(operand, numbers[term]) for operand, term in writes.items()],
            [numbers[term] for term in results],
        ).call

    def __call__(self, *args: Tensor, out: Tensor | None = None, **kwargs: object) -> Any:
        # Signature.bind takes longer than a small call, so the usual spelling does without it.
        if len(args) == self._tensor_count and list(kwargs) == self._scalars:
            return self._call((*args, *kwargs.values(), *self._wanted), out)
        bound = self._signature.bind(*args, **kwargs)
        bound.apply_defaults()
        return self._call((*bound.arguments.values(), *self._wanted), out)


def elementwise(formula: Callable[..., object]) -> Elementwise:
    """Makes an operator of a formula, which runs once, here, on `opzero.expr` values.

    Its one to four positional parameters are tensors, and up to four keyword-only ones are scalars.
    """
    return Elementwise(formula)
