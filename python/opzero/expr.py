"""What an elementwise definition is written with: Python's operators, and these functions."""

from collections.abc import Callable
from types import EllipsisType
from typing import TYPE_CHECKING, NoReturn, TypeAlias

from opzero._native import core
from opzero._types import NUMBERS, DType, Number, dtype_name

Value: TypeAlias = "Expr | Number"


class Term:
    """One step of a definition, as the engine takes it."""

    def __init__(self, kind: str, setting: object = None, *arguments: "Term") -> None:
        self.kind = kind
        self.setting = setting
        self.arguments = arguments


def term_of(value: object) -> Term:
    if isinstance(value, Expr):
        return value.term
    if isinstance(value, NUMBERS):
        return Term("Literal", value)
    raise TypeError(f"a definition takes its arguments and numbers, not {type(value).__name__}")


def _apply(primitive: str, *values: object) -> "Expr":
    return Expr(Term(primitive, None, *map(term_of, values)))


def _unary(primitive: str) -> Callable[[Value], "Expr"]:
    return lambda x: _apply(primitive, x)


def _binary(primitive: str) -> Callable[[Value, Value], "Expr"]:
    return lambda a, b: _apply(primitive, a, b)


def _ternary(primitive: str) -> Callable[[Value, Value, Value], "Expr"]:
    return lambda a, b, c: _apply(primitive, a, b, c)


def _swapped(function: Callable[[Value, Value], "Expr"]) -> Callable[[Value, Value], "Expr"]:
    return lambda a, b: function(b, a)


def _true_divide(a: Value, b: Value) -> "Expr":
    return divide(_apply("Inexact", a), b)


def _modulo(a: Value, b: Value) -> "Expr":
    """As Python's, it has the sign of b."""
    rest = fmod(a, b)
    return where((rest != 0) & ((rest < 0) ^ _apply("Less", b, 0)), rest + b, rest)


class Expr:
    """One element's value."""

    # NumPy's scalars then leave `np.float32(2) * x` to this class.
    __array_ufunc__ = None

    def __init__(self, term: Term) -> None:
        self.term = term

    def to(self, dtype: DType) -> "Expr":
        return Expr(Term("Cast", str(dtype_name(dtype)), self.term))

    def bitcast(self, dtype: DType) -> "Expr":
        """The same bits as another number type of the same size."""
        return Expr(Term("Bitcast", str(dtype_name(dtype)), self.term))

    def __pos__(self) -> "Expr":
        return Expr(self.term)

    def __bool__(self) -> NoReturn:
        raise TypeError("a definition runs once, with no values, so choose with expr.where")

    __neg__, __abs__, __invert__ = _unary("Neg"), _unary("Abs"), _unary("Not")
    __add__, __radd__ = _binary("Add"), _swapped(_binary("Add"))
    __sub__, __rsub__ = _binary("Sub"), _swapped(_binary("Sub"))
    __mul__, __rmul__ = _binary("Mul"), _swapped(_binary("Mul"))
    __truediv__, __rtruediv__ = _true_divide, _swapped(_true_divide)
    __mod__, __rmod__ = _modulo, _swapped(_modulo)
    __pow__, __rpow__ = _binary("Pow"), _swapped(_binary("Pow"))
    __and__, __rand__ = _binary("And"), _swapped(_binary("And"))
    __or__, __ror__ = _binary("Or"), _swapped(_binary("Or"))
    __xor__, __rxor__ = _binary("Xor"), _swapped(_binary("Xor"))
    __lshift__, __rlshift__ = _binary("ShiftLeft"), _swapped(_binary("ShiftLeft"))
    __rshift__, __rrshift__ = _binary("ShiftRight"), _swapped(_binary("ShiftRight"))
    __lt__, __gt__ = _binary("Less"), _swapped(_binary("Less"))
    __le__, __ge__ = _binary("LessEqual"), _swapped(_binary("LessEqual"))
    __eq__, __ne__ = _binary("Equal"), _binary("NotEqual")  # type: ignore[assignment]


class Operand(Expr):
    """An element of a tensor argument. As in NumPy, `x[...] = y` and `x += y` write the tensor."""

    def __getitem__(self, key: EllipsisType) -> "Operand":
        if key is not Ellipsis:
            raise TypeError("a definition takes a whole operand, as in x[...] = value")
        return self

    def __setitem__(self, key: EllipsisType, value: Value) -> None:
        self[key].term = term_of(value)


def _in_place(operator: str) -> Callable[[Operand, Value], Operand]:
    def write(operand: Operand, value: Value) -> Operand:
        operand[...] = getattr(operand, f"__{operator}__")(value)
        return operand

    return write


for _name in ("add", "sub", "mul", "truediv", "mod", "pow", "and", "or", "xor", "lshift", "rshift"):
    setattr(Operand, f"__i{_name}__", _in_place(_name))

# sqrt, exp, fma and the rest come from the table in opdev/primitive.h.
for _name, _arity in core.math_functions().items():
    globals()[_name.lower()] = (_unary, _binary, _ternary)[_arity - 1](_name)

if TYPE_CHECKING:

    def __getattr__(name: str) -> Callable[..., Expr]: ...


minimum, maximum = _binary("Min"), _binary("Max")
# C's / and %, which truncate.
divide, fmod = _binary("Div"), _binary("Rem")


def where(condition: Value, chosen: Value, other: Value) -> Expr:
    return _apply("Select", condition, chosen, other)


def index(axis: int) -> Expr:
    """The element's coordinate along an axis, as int64."""
    return Expr(Term("Index", axis))
