import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Protocol, TypeAlias, final

import numpy as np
from numpy.typing import NDArray

class _DLPackTensor(Protocol):
    def __dlpack__(self) -> object: ...

_Path: TypeAlias = str | os.PathLike[str]
_Value: TypeAlias = NDArray[Any] | np.generic | _DLPackTensor | float

class Error(Exception): ...

@final
class Program:
    @staticmethod
    def load(path: _Path) -> Program: ...
    @staticmethod
    def from_text(text: str) -> Program: ...
    def save(self, path: _Path) -> None: ...

@final
class State:
    def keys(self) -> list[str]: ...
    def __iter__(self) -> Iterator[str]: ...
    def __len__(self) -> int: ...
    def __getitem__(self, name: str) -> NDArray[Any]: ...
    def __setitem__(self, name: str, value: _Value) -> None: ...

class Session:
    def __init__(
        self,
        model: _Path | Program,
        device: str = "cpu",
        threads: int = 0,
        kernels: str = "tuned",
        seed: int = 0,
        streams: int = 0,
        tf32: bool = False,
    ) -> None: ...
    def run(
        self,
        feeds: Mapping[str, _Value],
        fetch: list[str] | tuple[str, ...] | None = None,
        entry: str | None = None,
    ) -> dict[str, NDArray[Any]]: ...
    @property
    def input_names(self) -> list[str]: ...
    @property
    def output_names(self) -> list[str]: ...
    @property
    def entry_names(self) -> list[str]: ...
    @property
    def threads(self) -> int: ...
    @property
    def state(self) -> State: ...

def run_cli(argv: Sequence[str]) -> int: ...
