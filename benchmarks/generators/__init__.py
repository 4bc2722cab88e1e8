"""Seeded generators of the workloads. Each returns an ONNX model and inputs for it."""

import onnx

from benchmarks.model_cache import Arrays

Example = tuple[onnx.ModelProto, Arrays]
