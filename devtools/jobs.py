"""The command line of `./dev`."""

import argparse
import os
import sys
from pathlib import Path
from typing import NoReturn

from devtools import c_package, fuzz, gpu_bundle, lint, package, suites, toolchain, wheel


def _test(arguments: list[str]) -> int:
    """[--full]: run the tests; --full adds the sanitizers and the large models"""
    parser = argparse.ArgumentParser("./dev test", description=_test.__doc__)
    parser.add_argument("--full", action="store_true")
    return suites.run(full=parser.parse_args(arguments).full)


def _lint(arguments: list[str]) -> int:
    """[--fix] [PATH...]: check all code, or some; --fix only formats it, in place"""
    parser = argparse.ArgumentParser("./dev lint", description=_lint.__doc__)
    parser.add_argument("--fix", action="store_true")
    parser.add_argument("paths", nargs="*", type=Path, default=[toolchain.ROOT], metavar="PATH")
    options = parser.parse_args(arguments)
    return lint.run(options.paths, fix=options.fix)


def _fuzz(arguments: list[str]) -> int:
    """[TARGET...]: fuzz the readers and runs under the sanitizers, for --minutes each"""
    parser = argparse.ArgumentParser("./dev fuzz", description=_fuzz.__doc__)
    parser.add_argument("targets", nargs="*", metavar="TARGET", help=", ".join(fuzz.TARGETS))
    parser.add_argument("--minutes", type=float, default=10)
    options = parser.parse_args(arguments)
    if unknown := set(options.targets) - set(fuzz.TARGETS):
        parser.error(f"no target {min(unknown)}: expected some of {', '.join(fuzz.TARGETS)}")
    return fuzz.run(options.targets or fuzz.TARGETS, options.minutes)


def _python(arguments: list[str]) -> NoReturn:
    """[--peers] ARG...: run Python with the freshly built package; --peers adds torch and more"""
    peers = arguments[:1] == ["--peers"]
    python = str(package.interpreter(peers=peers))
    os.execve(python, [python, *(arguments[1:] if peers else arguments)], package.environment())


def _bench(arguments: list[str]) -> NoReturn:
    """[ARG...]: run the benchmarks against the peers"""
    python, variables = str(package.interpreter(peers=True)), package.environment()
    extras = toolchain.python_environment("numpy", "bench") / toolchain.SITE_PACKAGES
    variables["PYTHONPATH"] += f"{os.pathsep}{extras}"
    os.execve(python, [python, "-m", "benchmarks", *arguments], variables)


def _package(arguments: list[str]) -> int:
    """: write an archive of the C library, and a wheel for this Python, to dist/"""
    argparse.ArgumentParser("./dev package").parse_args(arguments)
    print(c_package.build(toolchain.ROOT / "dist"))
    print(wheel.build(toolchain.ROOT / "dist"))
    return 0


def _gpu_bundle(arguments: list[str]) -> int:
    """: write an archive to dist/ that tests and times Plait on a GPU machine"""
    argparse.ArgumentParser("./dev gpu-bundle").parse_args(arguments)
    print(gpu_bundle.build(toolchain.ROOT / "dist"))
    return 0


def _exec(arguments: list[str]) -> NoReturn:
    """COMMAND...: run bazel, mpiexec or anything else, with the pinned toolchain on the path"""
    if not arguments:
        _exit_with_usage(2)
    os.execvpe(arguments[0], arguments, toolchain.environment())


_JOBS = {
    "test": _test,
    "lint": _lint,
    "fuzz": _fuzz,
    "python": _python,
    "bench": _bench,
    "package": _package,
    "gpu-bundle": _gpu_bundle,
    "exec": _exec,
}


def _exit_with_usage(status: int) -> NoReturn:
    lines = ["usage: ./dev JOB ...", ""]
    for name, job in _JOBS.items():
        arguments, _, purpose = str(job.__doc__).partition(": ")
        lines.append(f"  {f'{name} {arguments}':26}{purpose}")
    lines += ["", "Set PLAIT_OUTPUT_BASE to a folder to give Bazel an output base of your own."]
    print(*lines, sep="\n", file=sys.stderr if status else sys.stdout)
    sys.exit(status)


def main() -> NoReturn:
    name, *arguments = sys.argv[1:] or [""]
    if name not in _JOBS:
        _exit_with_usage(0 if name in ("-h", "--help") else 2)
    with toolchain.plain_errors():
        sys.exit(_JOBS[name](arguments))
