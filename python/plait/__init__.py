"""Plait runs dataflow graphs.

session = plait.Session("model.onnx")
outputs = session.run({"x": x})
"""

from plait._plait import Error, Program, Session, State

__all__ = ["Error", "Program", "Session", "State"]
