"""Writes programs op by op. What a program means is checked by the session that loads it."""

import itertools
import reprlib
import sys
from collections.abc import Sequence
from typing import Any, overload

import numpy as np
from numpy.typing import DTypeLike

from plait._plait import Draft, Error, Program


class Block:
    """A list of ops. A variable is its name, and may be assigned many times."""

    def __init__(self, builder: "Builder", name: str) -> None:
        self._builder = builder
        self._draft: Draft = builder._draft
        self._index = self._draft.block(name)

    def input(
        self,
        name: str,
        dtype: DTypeLike = np.float32,
        shape: Sequence[int | None] | None = None,
        *,
        sequence: bool = False,
        optional: bool = False,
        sparse: bool = False,
    ) -> str:
        """Declares the next input. None is any size for an axis, and any rank for the shape.

        A sparse one takes `scipy.sparse` in any format. In a nested block only the name matters.
        """
        self._draft.input(self._index, name, dtype, shape, sequence, optional, sparse)
        return name

    @overload
    def op(self, op_type: str, /, *inputs: object, out: str = ..., **keywords: Any) -> str: ...
    @overload
    def op(
        self, op_type: str, /, *inputs: object, out: int | list[str], **keywords: Any
    ) -> list[str]: ...
    def op(
        self,
        op_type: str,
        /,
        *inputs: object,
        out: str | int | list[str] | None = None,
        name: str = "",
        after: Sequence[str] = (),
        device: str = "",
        location: str | None = None,
        **attributes: Any,
    ) -> str | list[str]:
        """Appends an op, and returns the variable or the list of variables that it assigns.

        An input is a variable, None for one left out, or a value that becomes a constant. `out` is
        a variable, a list of them, or how many new ones to list; by default one new variable.
        `location` is by default the caller's file and line. An attribute that is None is left out.
        """
        builder = self._builder
        if out is None:
            out = builder._fresh()
        elif isinstance(out, int):
            out = [builder._fresh() for _ in range(out)]
        if location is None:
            caller = sys._getframe(1)
            location = f"{caller.f_code.co_filename}:{caller.f_lineno}"
        self._draft.op(
            self._index,
            op_type,
            [builder._operand(value) for value in inputs],
            [out] if isinstance(out, str) else out,
            {key: builder._attribute(key, v) for key, v in attributes.items() if v is not None},
            name,
            after,
            device,
            location,
        )
        return out

    def output(self, *variables: str) -> None:
        """Adds the last values of these variables to the block's results."""
        self._draft.output(self._index, variables)


class Builder(Block):
    """A program being written, and its default entry. The names that it makes up begin with "%".

    b = plait.Builder(opset=21)
    b.output(b.op("Mul", b.input("x", np.float32, [None]), 2.0, out="y"))
    session = plait.Session(b.build())
    """

    def __init__(self, opset: int, name: str = "") -> None:
        self._draft = Draft(opset)
        self._numbers = itertools.count()
        super().__init__(self, name)

    def constant(self, value: object, name: str | None = None) -> str:
        """Copies a dense or sparse array, or Python's values: floats as float32, ints as int64."""
        name = self._fresh() if name is None else name
        self._draft.constant(name, _tensor(value))
        return name

    def state(self, name: str, initial: object) -> str:
        """Declares a variable that is kept between runs. `initial` is read as a constant is."""
        self._draft.state(name, _tensor(initial))
        return name

    def entry(self, name: str) -> Block:
        """A further entry, which shares the constants and the state."""
        return Block(self, name)

    def block(self) -> Block:
        """A block to give an If, Loop or Scan as an attribute."""
        return Block(self, "")

    def build(self) -> Program:
        """The program so far, which later calls do not change."""
        return self._draft.finish()

    def _fresh(self) -> str:
        return f"%{next(self._numbers)}"

    def _operand(self, value: object) -> str:
        if value is None:
            return ""
        return value if isinstance(value, str) else self.constant(value)

    def _attribute(self, key: str, value: object) -> object:
        if isinstance(value, Block):
            if value._builder is not self:
                raise Error("the block belongs to another builder")
            return value._index
        # Every other attribute that has several numbers is a list.
        takes_tensor = key == "value" or key.endswith("_tensor")
        if isinstance(value, np.ndarray) and value.ndim == 1 and not takes_tensor:
            return value.tolist()
        return value.item() if isinstance(value, np.generic) else value


def _tensor(value: object) -> object:
    if type(value) not in (bool, int, float, complex, list, tuple):
        return value
    try:
        array = np.array(value)
    except ValueError as error:
        raise Error(str(error)) from None
    if array.dtype.kind in "US":
        # NumPy's own strings would drop trailing nulls, and spell out any numbers among them.
        return np.array(value, object)
    dtype = np.dtype({"f": np.float32, "c": np.complex64}.get(array.dtype.kind, array.dtype))
    if array.dtype.kind in "ufO":
        # NumPy gives ints that are beyond int64 any of these kinds.
        items = np.array(value, object)
        types = set(map(type, items.flat))
        if int in types and types <= {bool, int, float}:
            array, dtype = items, np.dtype(np.float32 if float in types else np.int64)
    try:
        with np.errstate(over="raise"):
            return array.astype(dtype)
    except (OverflowError, FloatingPointError):
        raise Error(f"{reprlib.repr(value)} overflows {dtype}") from None
