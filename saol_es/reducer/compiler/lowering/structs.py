"""Structs and arrays as a pointer and a shape, held in registers, with their methods inlined."""

import hashlib
import operator
from collections.abc import Callable
from functools import partial, wraps
from inspect import isfunction
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.imputils import RefType, iternext_impl
from numba.core.typing.templates import AttributeTemplate
from numba.extending import (
    infer_getattr,
    lower_builtin,
    lower_getattr_generic,
    lower_setattr_generic,
    models,
    overload_method,
    register_model,
)

from saol_es.reducer.compiler import structs
from saol_es.reducer.compiler.compiling import STEP_OPTIONS
from saol_es.reducer.compiler.lowering.lanes import LANES, VECTOR, primitive
from saol_es.reducer.compiler.shapes import FORMULAS, Formula
from saol_es.reducer.compiler.structs import Cells, Field, Integer, Part, Repeated, Shape, Struct
from saol_es.reducer.constants import Constants

_INT = ir.IntType(64)
_POINTER = ir.DoubleType().as_pointer()
# Every view is (its first cell, the state's first cell, its length if an array, and the shape).
_VIEW = ir.LiteralStructType([_POINTER, _POINTER, _INT, *[_INT] * len(Shape._fields)])
_SHAPE = types.NamedUniTuple(types.int64, len(Shape._fields), Shape)
_VIEW_MODEL = partial(models.PrimitiveModel, be_type=_VIEW)


class _StructType(types.Type):  # type: ignore[misc]
    struct: type[Struct]


class _ArrayType(types.IterableType):  # type: ignore[misc]
    def __init__(self, element: Field[Any]) -> None:
        self.element = element
        super().__init__(f"Array_{_fingerprint(repr(element))}")

    @property
    def iterator_type(self) -> "_Walk":
        return _Walk(self, skips_absent=False)


class _Walk(types.SimpleIteratorType):  # type: ignore[misc]
    """It gives an array's elements; or the place and the value of each number that is present."""

    def __init__(self, array: _ArrayType, skips_absent: bool) -> None:
        self.array, self.skips_absent = array, skips_absent
        given = types.Tuple([types.int64, types.float64]) if skips_absent else _type_of(array.element)
        super().__init__(f"Walk_{array}_{skips_absent}", given)


register_model(_ArrayType)(_VIEW_MODEL)


def _fingerprint(title: str) -> str:
    return hashlib.sha256(title.encode()).hexdigest()[:16]


@structs.remembered
def _struct_type(struct: type[Struct]) -> Any:
    """A numba type for the struct. Its name reaches every symbol, so cached kernels cannot be confused."""
    type_class = type(f"{struct.__name__}Type", (_StructType,), {"struct": struct})
    register_model(type_class)(_VIEW_MODEL)
    for name in set(dir(struct)) - set(dir(Struct)):
        if isfunction(method := getattr(struct, name)):
            _register_method(type_class, name, method)
    for field in struct.fields.values():
        _type_of(field)
    return type_class(f"{struct.__name__}_{_fingerprint(struct.title)}")


def _register_method(type_class: type, name: str, method: Any) -> None:
    options = STEP_OPTIONS | {"forceinline": not hasattr(method, "is_outlined")}
    overload_method(type_class, name, jit_options=options, strict=False)(
        wraps(method)(lambda *arguments: method)
    )


def _type_of(field: Field[Any]) -> Any:
    if isinstance(field, Part):
        return _struct_type(field.struct)
    if isinstance(field, Repeated):
        _type_of(field.element)
        return _ArrayType(field.element)
    if isinstance(field, Cells):
        return LANES if field.is_aligned else types.float64
    return types.int64


def _size(builder: Any, view: Any, size: Formula | int) -> Any:
    """Emit the instructions that work out a size from the view's shape."""
    if isinstance(size, int):
        return _INT(size)
    if size.operation == "size":
        return builder.extract_value(view, 3 + size.first)
    first, second = _size(builder, view, size.first), _size(builder, view, size.second)
    if size.operation == "least":
        return builder.select(builder.icmp_signed("<", first, second), first, second)
    return getattr(builder, size.operation)(first, second)


def _cell(builder: Any, view: Any, offset: Any) -> Any:
    return builder.gep(builder.extract_value(view, 0), [offset], inbounds=True)


def _pointer(builder: Any, field: Field[Any], cell: Any) -> Any:
    if isinstance(field, Integer):
        return builder.bitcast(cell, _INT.as_pointer())
    return builder.bitcast(cell, VECTOR.as_pointer()) if field.is_aligned else cell


def _read(builder: Any, field: Field[Any], owner: Any, cell: Any) -> Any:
    if isinstance(field, Cells | Integer):
        return builder.load(_pointer(builder, field, cell), align=8)
    view = builder.insert_value(owner, cell, 0)
    if isinstance(field, Repeated):
        view = builder.insert_value(view, _size(builder, owner, sum(field.segments(FORMULAS))), 2)
    return view


def _write(context: Any, builder: Any, field: Field[Any], cell: Any, value: Any, given: Any) -> Any:
    builder.store(
        context.cast(builder, value, given, _type_of(field)), _pointer(builder, field, cell), align=8
    )
    return context.get_dummy_value()


def _field_cell(builder: Any, struct: type[Struct], view: Any, name: str) -> Any:
    return _cell(builder, view, _size(builder, view, structs.lay_out(struct, FORMULAS)[0][name]))


def _element_cell(builder: Any, element: Field[Any], array: Any, index: Any) -> Any:
    return _cell(builder, array, builder.mul(index, _size(builder, array, element.size(FORMULAS))))


def _element_at(builder: Any, element: Field[Any], array: Any, index: Any) -> Any:
    return _read(builder, element, array, _element_cell(builder, element, array, index))


class _Attributes(AttributeTemplate):  # type: ignore[misc]
    key = _StructType

    def generic_resolve(self, owner: Any, name: str) -> Any:
        if name == "shape":
            return _SHAPE
        if name == "settings":
            return _struct_type(Constants)
        member = getattr(owner.struct, name, None)
        if isinstance(member, Field):
            return _type_of(member)
        return self.context.resolve_value_type(member) if isinstance(member, int | float | tuple) else None


def _get_attribute(context: Any, builder: Any, owner: Any, view: Any, name: str) -> Any:
    if name == "shape":
        return context.make_tuple(builder, _SHAPE, [_size(builder, view, size) for size in FORMULAS])
    if name == "settings":
        return builder.insert_value(view, builder.extract_value(view, 1), 0)
    member = getattr(owner.struct, name)
    if isinstance(member, Field):
        return _read(builder, member, view, _field_cell(builder, owner.struct, view, name))
    return context.get_constant_generic(builder, context.typing_context.resolve_getattr(owner, name), member)


def _set_attribute(context: Any, builder: Any, signature: Any, values: Any, name: str) -> None:
    struct = signature.args[0].struct
    cell = _field_cell(builder, struct, values[0], name)
    _write(context, builder, struct.fields[name], cell, values[1], signature.args[1])


def _get_item(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return _element_at(builder, signature.args[0].element, *values)


def _set_item(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    cell = _element_cell(builder, signature.args[0].element, *values[:2])
    return _write(context, builder, signature.args[0].element, cell, values[2], signature.args[2])


@register_model(_Walk)
class _WalkModel(models.StructModel):  # type: ignore[misc]
    def __init__(self, manager: Any, walk: _Walk) -> None:
        super().__init__(manager, walk, [("array", walk.array), ("next", types.EphemeralPointer(types.intp))])


def _begin_walk(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    counter = cgutils.alloca_once_value(builder, cgutils.intp_t(0))
    return cgutils.make_anonymous_struct(builder, [values[0], counter])


@lower_builtin("iternext", _Walk)  # type: ignore[untyped-decorator]
@iternext_impl(RefType.UNTRACKED)  # type: ignore[untyped-decorator]
def _walk_on(context: Any, builder: Any, signature: Any, values: Any, result: Any) -> None:
    walk, (array, counter) = signature.args[0], cgutils.unpack_tuple(builder, values[0])
    result.set_exhausted()
    with cgutils.for_range(builder, builder.extract_value(array, 2), builder.load(counter)) as loop:
        found, is_wanted = _element_at(builder, walk.array.element, array, loop.index), cgutils.true_bit
        if walk.skips_absent:
            is_wanted = builder.fcmp_ordered("==", found, found)
            found = context.make_tuple(builder, walk.yield_type, [loop.index, found])
        with builder.if_then(is_wanted, likely=True):
            builder.store(cgutils.increment_index(builder, loop.index), counter)
            result.set_valid()
            result.yield_(found)
            loop.do_break()


def _size_of(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return _size(builder, values[0], structs.lay_out(signature.args[0].struct, FORMULAS)[1])


def _clear(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    size = builder.mul(_size_of(context, builder, signature, values), _INT(8))
    cgutils.memset(builder, builder.extract_value(values[0], 0), size, 0)
    return context.get_dummy_value()


def _overlay(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    matrix = context.make_array(signature.args[1])(context, builder, values[1])
    offset = builder.mul(values[2], builder.extract_value(matrix.shape, 1))
    return builder.insert_value(values[0], builder.gep(matrix.data, [offset]), 0)


def _type_overlay(like: Any, records: Any, row: Any) -> Any:
    return like if records == types.float64[:, ::1] and row == types.int64 else None


def _attach(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    first = context.make_array(signature.args[0])(context, builder, values[0]).data
    integers = builder.bitcast(first, _INT.as_pointer())
    shape = [builder.load(builder.gep(integers, [_INT(axis)])) for axis in range(len(Shape._fields))]
    return cgutils.make_anonymous_struct(builder, [first, first, _INT(0), *shape], _VIEW)


def register_attach(attach: Callable[..., Any], struct: type[Struct]) -> None:
    """Compile `attach(cells)`, which views a whole state as the struct."""
    numba_type = _struct_type(struct)
    primitive(attach, lambda cells: numba_type, _attach)


def _if_array(result: Callable[[Any], Any], owner: Any) -> Any:
    return result(owner) if isinstance(owner, _ArrayType) else None


infer_getattr(_Attributes)
lower_getattr_generic(_StructType)(_get_attribute)
lower_setattr_generic(_StructType)(_set_attribute)
primitive(
    operator.getitem,
    lambda owner, index: _if_array(lambda array: _type_of(array.element), owner),
    _get_item,
    *(_ArrayType, types.int64),
)
primitive(
    operator.setitem,
    lambda owner, index, value: _if_array(lambda array: types.none, owner),
    _set_item,
    *(_ArrayType, types.int64, types.Any),
)
primitive(
    len,
    lambda owner: _if_array(lambda array: types.int64, owner),
    lambda context, builder, signature, values: builder.extract_value(values[0], 2),
    _ArrayType,
)
lower_builtin("getiter", _ArrayType)(_begin_walk)
primitive(structs.present, lambda array: _Walk(array, skips_absent=True), _begin_walk)
primitive(structs.overlay, _type_overlay, _overlay)
primitive(structs.size_of, lambda struct: types.int64, _size_of)
primitive(structs.clear, lambda struct: types.none, _clear)
