"""The few calls of the C API that timing needs, through ctypes, which adds about 1 µs to each."""

import ctypes
import os
import weakref
from collections.abc import Callable
from ctypes import POINTER, byref, c_char_p, c_int32, c_int64, c_size_t, c_void_p
from pathlib import Path
from typing import Any

import numpy as np
import onnx.helper
from numpy.typing import NDArray

from benchmarks.engines import Outputs
from benchmarks.model_cache import Arrays

LIBRARY = "//api/c:libplait.so.1"


class _Type(ctypes.Structure):
    _fields_ = (("dtype", c_int32), ("rank", c_int32), ("shape", POINTER(c_int64)))


class _Variable(ctypes.Structure):
    _fields_ = (("name", c_char_p), ("type", _Type))


class _Options(ctypes.Structure):
    """The start of a `plait_session_options`."""

    _fields_ = (
        ("size", c_size_t),
        ("device", c_char_p),
        ("threads", c_int32),
        ("streams", c_int32),
    )


class _Handle(c_void_p):
    """ctypes would turn a plain `c_void_p` into an int, and pass that on as 32 bits."""


class Session:
    def __init__(self, library: Path, model: Path, threads: int) -> None:
        self._c = ctypes.CDLL(library)
        self._c.plait_error_message.restype = c_char_p
        self._c.plait_tensor_type.restype = _Type
        self._c.plait_tensor_data.restype = c_void_p
        program = self._make("program_load", "program_free", os.fsencode(model))
        options = _Options(ctypes.sizeof(_Options), None, threads)
        self._session = self._make("session_create", "session_free", program, byref(options))

    def _checked(self, name: str) -> Callable[..., None]:
        function = self._c[f"plait_{name}"]
        function.restype = _Handle

        def call(*arguments: object) -> None:
            if error := function(*arguments):
                raise RuntimeError(self._c.plait_error_message(error).decode())

        return call

    def _make(self, name: str, free: str, *arguments: object) -> _Handle:
        """A handle that lasts as long as this object."""
        self._checked(name)(*arguments, byref(handle := _Handle()))
        weakref.finalize(self, self._c[f"plait_{free}"], handle)
        return handle

    def _elements(self, tensor: _Handle) -> NDArray[Any]:
        held = self._c.plait_tensor_type(tensor)
        dtype, shape = onnx.helper.tensor_dtype_to_np_dtype(held.dtype), held.shape[: held.rank]
        memory = ctypes.c_char * (int(np.prod(shape)) * dtype.itemsize)
        return np.ndarray(shape, dtype, memory.from_address(self._c.plait_tensor_data(tensor)))

    def _input(self, function: _Handle, index: int, feeds: Arrays) -> _Handle:
        self._checked("function_input")(function, c_size_t(index), byref(about := _Variable()))
        array = feeds[about.name.decode()]
        wanted = _Type(about.type.dtype, array.ndim, (c_int64 * array.ndim)(*array.shape))
        tensor = self._make("tensor_zeros", "tensor_free", wanted)
        self._elements(tensor)[...] = array
        return tensor

    def bind(self, feeds: Arrays) -> tuple[Callable[[], None], Outputs]:
        """A call that runs on `feeds` and drops its results, and the results of one run."""
        function = _Handle()
        self._checked("session_function")(self._session, None, None, c_size_t(), byref(function))
        inputs = (_Handle * len(feeds))(
            *(self._input(function, i, feeds) for i in range(len(feeds)))
        )
        results = (_Handle * self._c.plait_function_output_count(function))()
        run, arguments = (
            self._checked("function_run"),
            (function, inputs, c_size_t(len(feeds)), None),
        )
        run(*arguments, results, c_size_t(len(results)))
        outputs = [self._elements(result).copy() for result in results]
        for result in results:
            self._c.plait_tensor_free(result)
        none = c_size_t()
        return lambda: run(*arguments, None, none), outputs

    def save_state(self, path: Path) -> None:
        self._checked("state_save")(self._session, os.fsencode(path), None, None, c_size_t())

    def load_state(self, path: Path) -> None:
        self._checked("state_load")(self._session, os.fsencode(path), None)
