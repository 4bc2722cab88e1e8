"""`./dev lint`: the formatters and the linters."""

import os
import subprocess
import sys
from fnmatch import fnmatch
from pathlib import Path

from devtools import tidy, toolchain

_CPP = ("*.c", "*.cc", "*.h", "*.hpp")
_STARLARK = ("BUILD", "WORKSPACE", "*.BUILD", "*.bzl")
_PYTHON = ("*.py", "*.pyi", "dev", "plait")

# These ask for rule sets that Bazel would have to download.
_IGNORED_WARNINGS = ",".join(
    f"-native-{rule}" for rule in ("cc-binary", "cc-library", "cc-test", "cc-toolchain")
)


def _files(paths: list[Path]) -> list[str]:
    """The files at or under `paths` that Git does not ignore, relative to the checkout."""
    places = [str(path.resolve(strict=True)) for path in paths]
    command = ["git", "--literal-pathspecs", "ls-files", "-z", "-co", "--exclude-standard", "--"]
    names = os.fsdecode(subprocess.check_output(command + places, cwd=toolchain.ROOT)).split("\0")
    return sorted(name for name in names if (toolchain.ROOT / name).is_file())


def _named(files: list[str], patterns: tuple[str, ...]) -> list[str]:
    return [file for file in files if any(fnmatch(Path(file).name, p) for p in patterns)]


def _passes(tool: Path, flags: str, files: list[str]) -> bool:
    return not files or subprocess.call([tool, *flags.split(), *files], cwd=toolchain.ROOT) == 0


def run(paths: list[Path], *, fix: bool) -> int:
    """Checks the files under `paths`, or only formats them, and returns an exit status."""
    files = _files(paths)
    cpp, starlark, python = (_named(files, kind) for kind in (_CPP, _STARLARK, _PYTHON))
    native = toolchain.conda_environment("linters") / "bin"
    pure = toolchain.python_environment("numpy", "python_linters") / "bin"
    # Each tool, its files, its flags for checking and its flags for fixing.
    tools = [
        (native / "clang-format", cpp + _named(files, ("*.js",)), "--dry-run -Werror", "-i"),
        (
            native / "buildifier",
            starlark,
            f"-mode=check -lint=warn -warnings={_IGNORED_WARNINGS}",
            "-mode=fix",
        ),
        (pure / "ruff", python, "check --quiet", "check --quiet --fix-only"),
        (pure / "ruff", python, "format --quiet --diff", "format --quiet"),
    ]
    failed = [
        tool.name
        for tool, inputs, checking, fixing in tools
        if not _passes(tool, fixing if fix else checking, inputs)
    ]
    if not fix:
        typed = [
            file
            for file in _named(python, ("*.py", "*.pyi"))
            if not file.startswith("tests/") and not file.endswith("_test.py")
        ]
        if not _passes(pure / "mypy", "--no-error-summary", typed):
            failed.append("mypy")
        if cpp and not tidy.passes(native / "clang-tidy", cpp):
            failed.append("clang-tidy")
    if failed:
        print(f"plait: lint failed: {', '.join(dict.fromkeys(failed))}", file=sys.stderr)
    return 1 if failed else 0
