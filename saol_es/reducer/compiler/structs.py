"""Named fields over one flat array of eight-byte cells: how every rule declares its state.

    class Tally(Struct):
        rounds = integer()
        sums = array(lanes(), lambda shape: shape.columns)

        def add(self, column: int, gains: Lanes) -> None:
            self.sums[column] += gains

A struct is a view. Its methods run as they stand in Python, and `lowering.structs` compiles them
(positional arguments only, and no `super()`). One declaration thus gives the layout, the kernel, the
snapshot and the growth of a state. Indexes are checked only in Python, so a kernel must never index by
a value from a state or a record without comparing it first.
"""

from collections.abc import Callable, Iterator
from functools import lru_cache
from inspect import isroutine
from typing import TYPE_CHECKING, Any, ClassVar, Generic, NamedTuple, Self, TypeVar, cast

import numpy as np

from saol_es.model.events import Floats, T
from saol_es.reducer.compiler.lanes import WIDTH, Lanes
from saol_es.reducer.compiler.shapes import FORMULAS
from saol_es.reducer.compiler.shapes import Length as Length
from saol_es.reducer.compiler.shapes import Shape as Shape
from saol_es.reducer.compiler.shapes import least as least

if TYPE_CHECKING:
    from saol_es.reducer.constants import Constants

S = TypeVar("S", bound="Struct")


def remembered(function: T) -> T:
    """`lru_cache`, keeping the function's signature, as type checkers do not know that classes hash."""
    return lru_cache(4_096)(function)  # type: ignore[arg-type, return-value]


class Place(NamedTuple):
    cells: Floats
    at: int
    shape: Shape


class Field(Generic[T]):
    """A kind of value, and the descriptor that reads it from a struct."""

    # Aligned fields start and end on a cache line, which vector loads need to be fast.
    is_aligned = False
    name = ""

    def size(self, shape: Shape) -> int:
        return 1

    def read(self, place: Place) -> T:
        raise NotImplementedError

    def write(self, place: Place, value: T) -> None:
        raise TypeError(f"{self!r} is a view: assign to its parts")

    def __repr__(self) -> str:
        spelled = (_spelled(value) for name, value in vars(self).items() if name != "name")
        return f"{type(self).__name__}({', '.join(spelled)})"

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __get__(self, struct: "Struct | None", owner: type) -> T:
        return self if struct is None else self.read(struct.place_of(self.name))  # type: ignore[return-value]

    def __set__(self, struct: "Struct", value: T) -> None:
        self.write(struct.place_of(self.name), value)


def _spelled(value: Any) -> str:
    """A struct, a length or a constant as text, which differs wherever their machine code would."""
    if isinstance(value, type) and issubclass(value, Struct):
        return value.title
    return repr(value(FORMULAS) if isroutine(value) else value)


class Cells(Field[T]):
    """Floats, which hold `fill` until they are first written."""

    def __init__(self, count: int, fill: float) -> None:
        self.count, self.fill, self.is_aligned = count, fill, count == WIDTH

    def size(self, shape: Shape) -> int:
        return self.count

    def read(self, place: Place) -> Any:
        cells, at, _ = place
        return cells[at] if self.count == 1 else cells[at : at + self.count].copy()

    def write(self, place: Place, value: Any) -> None:
        place.cells[place.at : place.at + self.count] = value


class Integer(Field[int]):
    def read(self, place: Place) -> int:
        return int(place.cells.view(np.int64)[place.at])

    def write(self, place: Place, value: int) -> None:
        place.cells.view(np.int64)[place.at] = value


class Part(Field[S]):
    def __init__(self, struct: type[S]) -> None:
        self.struct = struct
        self.is_aligned = any(field.is_aligned for field in struct.fields.values())

    def size(self, shape: Shape) -> int:
        return lay_out(self.struct, shape)[1]

    def read(self, place: Place) -> S:
        return self.struct(place)


class Repeated(Field["Array[T]"], Generic[T]):
    def __init__(self, element: Field[T], length: Length | int) -> None:
        self.element, self.length, self.is_aligned = element, length, element.is_aligned

    def segments(self, shape: Shape) -> tuple[int, ...]:
        length = self.length if isinstance(self.length, int) else self.length(shape)
        return length if isinstance(length, tuple) else (length,)

    def size(self, shape: Shape) -> int:
        return sum(self.segments(shape)) * self.element.size(shape)

    def read(self, place: Place) -> "Array[T]":
        return Array(self.element, place, sum(self.segments(place.shape)))


class Spaced(Cells[float]):
    """The first cell of a longer element."""

    def __init__(self, spacing: Callable[[Shape], int]) -> None:
        super().__init__(1, 0.0)
        self.spacing = spacing

    def size(self, shape: Shape) -> int:
        return self.spacing(shape)


class Alias(Repeated[T]):
    """Another view of the array that follows it, with no cells of its own."""

    def size(self, shape: Shape) -> int:
        return 0


class Array(Generic[T]):
    """A view of repeated fields. Kernels may index it, take its length and loop over it."""

    def __init__(self, element: Field[T], place: Place, length: int) -> None:
        self._element, self._place, self._length = element, place, length
        self._stride = element.size(place.shape)

    def __len__(self) -> int:
        return self._length

    def __iter__(self) -> Iterator[T]:
        return (self[index] for index in range(self._length))

    def __getitem__(self, index: int) -> T:
        return self._element.read(self._place_of(index))

    def __setitem__(self, index: int, value: T) -> None:
        self._element.write(self._place_of(index), value)

    def _place_of(self, index: int) -> Place:
        if not 0 <= index < self._length:
            raise IndexError(index)
        cells, at, shape = self._place
        return Place(cells, at + index * self._stride, shape)


class Struct:
    """A view of named fields. Class attributes that are numbers, or tuples of them, are constants."""

    fields: ClassVar[dict[str, Field[Any]]] = {}
    # Tells apart all structs that compile to different code.
    title: ClassVar[str] = "Struct"
    _variants: ClassVar[dict[str, Any]] = {}

    def __init_subclass__(cls) -> None:
        members = {name: value for base in reversed(cls.__mro__) for name, value in vars(base).items()}
        cls.fields = {name: value for name, value in members.items() if isinstance(value, Field)}
        cls.title = vars(cls).get("title", f"{cls.__module__}.{cls.__qualname__}")

    def __init__(self, place: Place) -> None:
        self.place = place
        self._offsets = lay_out(type(self), place.shape)[0]

    @classmethod
    def having(cls, **members: Any) -> type[Self]:
        """This struct with some fields or constants replaced: how rules are put together."""
        changes = (f"{name}={_spelled(new)}" for name, new in members.items())
        title = f"{cls.title}({', '.join(changes)})"
        variant = type(cls.__name__, (cls,), {**members, "title": title, "__module__": cls.__module__})
        return cast(type[Self], Struct._variants.setdefault(title, variant))

    @property
    def shape(self) -> Shape:
        return self.place.shape

    @property
    def settings(self) -> "Constants":
        """The struct at the very start of the state, seen from anywhere inside it."""
        from saol_es.reducer.constants import Constants  # which is itself a struct

        return Constants(Place(self.place.cells, 0, self.place.shape))

    def place_of(self, name: str) -> Place:
        cells, at, shape = self.place
        return Place(cells, at + self._offsets[name], shape)

    def cells_of(self, name: str) -> Floats:
        """A view of one field's cells, for Python."""
        cells, at, shape = self.place_of(name)
        return cells[at : at + self.fields[name].size(shape)]


@remembered
def lay_out(struct: type[Struct], shape: Shape) -> tuple[dict[str, int], int]:
    """Where each field starts, and the size of the whole, in cells."""
    offsets: dict[str, int] = {}
    end, is_on_line, any_aligned = 0, True, False
    for name, field in struct.fields.items():
        offsets[name] = _next_line(end) if field.is_aligned and not is_on_line else end
        end = offsets[name] + field.size(shape)
        is_on_line, any_aligned = field.is_aligned, any_aligned or field.is_aligned
    return offsets, _next_line(end) if any_aligned and not is_on_line else end


def _next_line(cell: int) -> int:
    return (cell + (WIDTH - 1)) // WIDTH * WIDTH


def number(fill: float = 0.0) -> Field[float]:
    return Cells(1, fill)


def lanes(fill: float = 0.0) -> Field[Lanes]:
    return Cells(WIDTH, fill)


integer = Integer
part = Part
array = Repeated


def every_first(spacing: Callable[[Shape], int], length: Length) -> Field[Array[float]]:
    """The first number of each element of the next field, whose elements have `spacing` cells."""
    return Alias(Spaced(spacing), length)


def per_column(shape: Shape) -> int:
    """An array of exactly this length loses a column's element when that column leaves."""
    return shape.columns


def per_key(shape: Shape) -> int:
    return shape.keys


def per_slot(shape: Shape) -> int:
    """An array of exactly this length is neither filled nor moved with its struct, as most may be spare."""
    return shape.capacity


def per_quantile(shape: Shape) -> int:
    return shape.quantiles


def replacing(member: Any, old: type[Struct], new: type[Struct]) -> Any:
    """A struct or a field, with `new` in place of each part that is an `old`, at any depth."""
    match member:
        case Part():
            return Part(new if member.struct is old else replacing(member.struct, old, new))
        case Repeated():
            return type(member)(replacing(member.element, old, new), member.length)
        case Field():
            return member
    return member.having(**{name: replacing(field, old, new) for name, field in member.fields.items()})


def overlay(like: S, records: Floats, row: int) -> S:
    """One row of a matrix, seen as the same struct as `like`."""
    return type(like)(Place(records[row], 0, like.shape))


def present(values: Array[float]) -> Iterator[tuple[int, float]]:
    """The place and the value of each that is not absent."""
    return ((place, value) for place, value in enumerate(values) if value == value)


def size_of(struct: Struct) -> int:
    return lay_out(type(struct), struct.shape)[1]


def clear(struct: Struct) -> None:
    """Set every cell to zero."""
    cells, at, _ = struct.place
    cells[at : at + size_of(struct)] = 0.0


def outlined(method: T) -> T:
    """Mark a large method that is called from several places, so that it is compiled only once."""
    method.is_outlined = True  # type: ignore[attr-defined]
    return method
