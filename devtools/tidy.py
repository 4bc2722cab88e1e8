"""Runs clang-tidy quickly.

Nearly all of its time goes on library headers. So a folder's sources are checked as one translation
unit and its tests as another, which means that file-local names must differ within each. A unit
that has passed is not checked again until something that it includes changes.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from devtools import bazel, toolchain

_CONFIG = toolchain.ROOT / ".clang-tidy"
_PASSED = toolchain.CACHE / "tidy"
# CMake builds this, with libraries of its own.
_SERVICE = "examples/training_service"
# What an #include may be relative to.
_INCLUDE_FOLDERS = ["", "api/c", "api/c/plait", _SERVICE]
# A file that includes itself, or defines what a program has only one of.
_STANDS_ALONE = re.compile(
    r"hwy/foreach_target\.h|^int main\(|^void\* operator new\(", re.MULTILINE
)


def units(root: Path, files: list[str]) -> dict[str, list[str]]:
    """Groups `files` into translation units, each under a name to show."""
    groups = defaultdict(list)
    for file in files:
        text = (root / file).read_text()
        folder = os.path.dirname(file)
        if file.endswith("-inl.h"):
            continue  # Only makes sense inside the source that includes it.
        if _STANDS_ALONE.search(text):
            groups[file].append(file)
        elif file.endswith("_test.cc") or re.search(r'#include ["<]g(test|mock)/', text):
            groups[f"{folder}/ (tests)"].append(file)
        else:
            groups[f"{folder}/"].append(file)
    return groups


def included_text(files: list[str], folders: list[Path]) -> dict[str, str]:
    """The text of `files`, and of all that they include from `folders`, directly or not."""
    texts: dict[str, str] = {}
    pending = list(files)
    while pending:
        name = pending.pop()
        path = next((folder / name for folder in folders if (folder / name).is_file()), None)
        if path and name not in texts:
            texts[name] = path.read_text()
            pending += re.findall(r'^\s*#\s*include "(.+?)"', texts[name], re.MULTILINE)
    return texts


def _compiler_flags(generated: Path) -> list[str]:
    """Flags that serve for every source: all the macros and include paths that Bazel passes."""
    graph = json.loads(bazel.ask("aquery", "--output=jsonproto", "mnemonic(CppCompile, //...)"))
    flags = set()
    for action in graph["actions"]:
        for flag, following in zip(action["arguments"], action["arguments"][1:], strict=False):
            if flag == "-isystem":
                flags.add(flag + following)
            elif flag.startswith(("-D", "-std=c++")) and not flag.startswith("-D__"):
                flags.add(flag)
    libraries = toolchain.conda_environment("libraries")
    triple = "x86_64-conda-linux-gnu"
    (gcc,) = (libraries / "lib/gcc" / triple).iterdir()
    return [
        *sorted(flags),
        "-iquote.",
        f"-isystem{generated}",
        f"--sysroot={libraries / triple / 'sysroot'}",
        f"-stdlib++-isystem{gcc / 'include/c++'}",
        f"-stdlib++-isystem{gcc / 'include/c++' / triple}",
        # Highway would repeat the same code for each instruction set.
        "-DHWY_COMPILE_ONLY_STATIC",
        # Warnings are the compiler's job.
        "-w",
    ]


def _flags_for(file: str, flags: list[str]) -> list[str]:
    """Adapts the flags of the library's own C++ to a file that is something else."""
    if file.endswith(".c"):
        return [flag for flag in flags if "++" not in flag]
    if file.startswith(_SERVICE):
        return [*flags, f"-idirafter{toolchain.conda_environment('service') / 'include'}"]
    return flags


def passes(clang_tidy: Path, files: list[str]) -> bool:
    """Checks `files`, which are relative to the checkout, and prints what is wrong."""
    # Generates headers, and compiles nothing.
    bazel.ask("build", "--output_groups=compilation_prerequisites_INTERNAL_", "//...")
    root = Path(bazel.ask("info", "execution_root"))
    generated = Path(bazel.ask("info", "bazel-bin"))
    flags = _compiler_flags(generated.relative_to(root))
    if "driver.cc" not in bazel.ask("query", "labels(srcs, //device/cuda)"):
        print("clang-tidy: skipping the CUDA back end, whose headers are absent", file=sys.stderr)
        files = [file for file in files if "/cuda/" not in file]

    def check(name: str, members: list[str]) -> bool:
        folders = [toolchain.ROOT / folder for folder in _INCLUDE_FOLDERS]
        texts = included_text(members, [*folders, generated])
        unit_flags = _flags_for(members[0], flags)
        key = toolchain.digest(
            clang_tidy, _CONFIG.read_text(), unit_flags, members, sorted(texts.items())
        )
        if (_PASSED / key).exists():
            return True
        shown = members + [file for file in texts if file.endswith("-inl.h")]
        start = time.monotonic()
        suffix = ".c" if members[0].endswith(".c") else ".cc"
        with tempfile.NamedTemporaryFile("w", suffix=suffix) as unit:
            unit.writelines(f'#include "{file}"  // NOLINT\n' for file in members)
            unit.flush()
            options = [f"--config-file={_CONFIG}", f"--header-filter=({'|'.join(shown)})$"]
            result = subprocess.run(
                [clang_tidy, "--quiet", *options, unit.name, "--", *unit_flags],
                cwd=root,
                capture_output=True,
                text=True,
                check=False,
            )
        print(f"clang-tidy: {name} {time.monotonic() - start:.0f} s", file=sys.stderr)
        if result.returncode != 0:
            print(result.stdout or result.stderr, flush=True)
            return False
        (_PASSED / key).touch()
        return True

    _PASSED.mkdir(exist_ok=True)
    groups = units(toolchain.ROOT, files)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        results = list(pool.map(check, groups.keys(), groups.values()))
    return all(results)
