"""Plait runs dataflow graphs.

session = plait.Session("model.onnx")
outputs = session.run({"x": x})
"""

import importlib
import os
from typing import TYPE_CHECKING

from plait._builder import Block, Builder
from plait._plait import CheckReport, Error, Inspection, Program, Ranks, Session, State, Trace

__all__ = [
    "Block",
    "Builder",
    "CheckReport",
    "Error",
    "Inspection",
    "Program",
    "Ranks",
    "Session",
    "State",
    "Trace",
    "proto_path",
]


def proto_path() -> str:
    """The path of `program.proto`, the schema of saved programs."""
    return os.path.join(os.path.dirname(__file__), "program.proto")


if TYPE_CHECKING:
    from plait import backend as backend
else:

    def __getattr__(name: str) -> object:
        # Imported on first use, since it needs onnx.
        if name == "backend":
            return importlib.import_module("plait.backend")
        raise AttributeError(f"module 'plait' has no attribute {name!r}")
