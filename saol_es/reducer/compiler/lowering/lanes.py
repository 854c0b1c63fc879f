"""Lanes as LLVM vectors. No instruction has a fast-math flag, so every processor gives the same bits."""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

from saol_es.reducer.compiler import lanes
from saol_es.reducer.compiler.lanes import WIDTH

VECTOR = ir.VectorType(ir.DoubleType(), WIDTH)
_INTEGERS = ir.VectorType(ir.IntType(64), WIDTH)
_INDEX = ir.IntType(32)
_LANE_NUMBERS = VECTOR([float(number) for number in range(WIDTH)])


def _vector_type(name: str, machine_type: Any) -> Any:
    type_class = type(name, (types.Type,), {})
    register_model(type_class)(partial(models.PrimitiveModel, be_type=machine_type))
    return type_class(name)


LANES = _vector_type("Lanes", VECTOR)
MASK = _vector_type("Mask", ir.VectorType(ir.IntType(1), WIDTH))


def primitive(function: Any, typer: Callable[..., Any], emit: Callable[..., Any], *accepted: Any) -> None:
    """Compile calls of a function, for which `typer` gives a result type, into what `emit` builds."""
    type_callable(function)(lambda context: typer)
    lower_builtin(function, *(accepted or [types.VarArg(types.Any)]))(emit)


def _is_numeric(operand: Any) -> bool:
    return operand in (LANES, MASK) or isinstance(operand, types.Float | types.Integer)


def _floats(context: Any, builder: Any, operand: Any, value: Any, wanted: Any) -> Any:
    """An operand as one float or, if `wanted`, as lanes."""
    if operand == LANES:
        return value
    if operand == MASK:
        return builder.uitofp(value, VECTOR)
    number = context.cast(builder, value, operand, types.float64)
    if wanted == types.float64:
        return number
    first = builder.insert_element(VECTOR(ir.Undefined), number, _INDEX(0))
    return _shuffle(builder, first, [0] * WIDTH)


def _shuffle(builder: Any, vector: Any, order: Any) -> Any:
    return builder.shuffle_vector(vector, vector, ir.VectorType(_INDEX, len(order))(list(order)))


def _on_floats(step: Callable[..., Any], context: Any, builder: Any, signature: Any, values: Any) -> Any:
    operands = zip(signature.args, values, strict=True)
    return step(
        builder, *(_floats(context, builder, *operand, signature.return_type) for operand in operands)
    )


def _plain(step: Callable[..., Any]) -> Callable[..., Any]:
    return lambda context, builder, signature, values: step(builder, *values)


def _operator(function: Any, result: Any, step: Callable[..., Any]) -> None:
    def typer(left: Any, right: Any) -> Any:
        applies = _is_numeric(left) and _is_numeric(right) and {left, right} & {LANES, MASK}
        return result if applies else None

    type_callable(function)(lambda context: typer)
    for vector in (type(LANES), type(MASK)):
        for pair in ((vector, type(LANES)), (vector, types.Number), (types.Number, vector)):
            lower_builtin(function, *pair)(partial(_on_floats, step))


def _intrinsic(name: str, builder: Any, value: Any) -> Any:
    suffix = f"v{WIDTH}f64" if value.type == VECTOR else "f64"
    declared = ir.FunctionType(value.type, [value.type])
    return builder.call(
        cgutils.get_or_insert_function(builder.module, declared, f"llvm.{name}.{suffix}"), [value]
    )


def _compare(relation: str, builder: Any, left: Any, right: Any) -> Any:
    return builder.fcmp_ordered(relation, left, right)


def _pick(relation: str, builder: Any, first: Any, second: Any) -> Any:
    return builder.select(_compare(relation, builder, first, second), first, second)


def _fold(step: Callable[..., Any], builder: Any, vector: Any) -> Any:
    for half in (4, 2, 1):
        vector = step(
            builder, _shuffle(builder, vector, range(half)), _shuffle(builder, vector, range(half, 2 * half))
        )
    return builder.extract_element(vector, _INDEX(0))


def _where(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    sides = zip(signature.args[1:], values[1:], strict=True)
    return builder.select(
        values[0], *(_floats(context, builder, *side, signature.return_type) for side in sides)
    )


def _type_where(condition: Any, chosen: Any, otherwise: Any) -> Any:
    if condition == MASK:
        return LANES
    return None if LANES in (chosen, otherwise) else types.float64


def _widest(first: Any, second: Any) -> Any:
    return LANES if LANES in (first, second) else types.float64


def _lane(builder: Any, vector: Any, index: Any) -> Any:
    return builder.extract_element(vector, builder.and_(index, index.type(WIDTH - 1)))


def _any_lane(builder: Any, mask: Any) -> Any:
    bits = builder.bitcast(mask, ir.IntType(WIDTH))
    return builder.icmp_unsigned("!=", bits, bits.type(0))


def _power_of_two(builder: Any, exponents: Any) -> Any:
    biased = builder.add(builder.fptosi(exponents, _INTEGERS), _INTEGERS([1023] * WIDTH))
    return builder.bitcast(builder.shl(biased, _INTEGERS([52] * WIDTH)), VECTOR)


def _binary_exponent(builder: Any, vector: Any) -> Any:
    biased = builder.ashr(builder.bitcast(vector, _INTEGERS), _INTEGERS([52] * WIDTH))
    return builder.sitofp(builder.sub(biased, _INTEGERS([1023] * WIDTH)), VECTOR)


for name, step in {
    "add": ir.IRBuilder.fadd,
    "sub": ir.IRBuilder.fsub,
    "mul": ir.IRBuilder.fmul,
    "truediv": ir.IRBuilder.fdiv,
}.items():
    _operator(getattr(operator, name), LANES, step)
    _operator(getattr(operator, f"i{name}"), LANES, step)
for name, relation in {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "=="}.items():
    _operator(getattr(operator, name), MASK, partial(_compare, relation))
for function, step in ((operator.and_, ir.IRBuilder.and_), (operator.or_, ir.IRBuilder.or_)):
    primitive(function, lambda a, b: MASK if a == b == MASK else None, _plain(step), MASK, MASK)
primitive(operator.invert, lambda a: MASK if a == MASK else None, _plain(ir.IRBuilder.not_), MASK)
for unary, step in ((operator.neg, ir.IRBuilder.fneg), (abs, partial(_intrinsic, "fabs"))):
    primitive(unary, lambda a: LANES if a == LANES else None, _plain(step), LANES)


primitive(lanes.spread, lambda a: LANES, partial(_on_floats, lambda builder, vector: vector))
primitive(lanes.lane_numbers, lambda: LANES, _plain(lambda builder: _LANE_NUMBERS))
primitive(lanes.lane, lambda a, index: types.float64, _plain(_lane))
primitive(
    operator.getitem,
    lambda a, index: types.float64 if a == LANES else None,
    _plain(_lane),
    LANES,
    types.int64,
)
primitive(lanes.where, _type_where, _where)
primitive(lanes.larger, _widest, partial(_on_floats, partial(_pick, ">")))
primitive(lanes.smaller, _widest, partial(_on_floats, partial(_pick, "<")))
primitive(lanes.sqrt, lambda a: _widest(a, a), partial(_on_floats, partial(_intrinsic, "sqrt")))
primitive(lanes.total, lambda a: types.float64, _plain(partial(_fold, ir.IRBuilder.fadd)))
primitive(lanes.largest, lambda a: types.float64, _plain(partial(_fold, partial(_pick, ">"))))
primitive(lanes.any_lane, lambda a: types.boolean, _plain(_any_lane))
primitive(lanes.power_of_two, lambda a: LANES, _plain(_power_of_two))
primitive(lanes.binary_exponent, lambda a: LANES, _plain(_binary_exponent))
