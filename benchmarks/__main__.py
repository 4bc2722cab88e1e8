"""Times Plait side by side with its peers, and prints Markdown tables."""

import argparse
import dataclasses
import importlib.metadata
import json
import math
import subprocess
import sys
from pathlib import Path

from benchmarks import chart, contest, machine, model_cache, report
from benchmarks.engines import PEERS, package, peers_of
from benchmarks.worker import Limits
from benchmarks.workloads import WORKLOADS, Group
from devtools import toolchain

GIB = 1 << 30
# Far more than any processor's caches hold.
UNCACHED_BYTES = GIB


def positive(text: str) -> float:
    if not 0 < (value := float(text)) < math.inf:
        raise ValueError(text)
    return value


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    add = parser.add_argument
    add("workloads", nargs="*", metavar="WORKLOAD", help=f"any of: {', '.join(WORKLOADS)}")
    add("--extra", action="store_true", help="add the held-out workloads")
    add("--only", choices=["inference", "training"], help="leave out the other kind of workload")
    add("--peers", nargs="+", choices=PEERS, default=list(PEERS), help="default: all")
    add("--threads", type=int, default=min(2, machine.processors()), help="default: %(default)s")
    add("--turn", type=positive, default=0.5, metavar="SECONDS", help="default: %(default)s")
    add("--timeout", type=positive, default=30, metavar="SECONDS", help="default: %(default)s")
    add("--memory", type=positive, default=8, metavar="GIB", help="default: %(default)s")
    add("--json", type=Path, metavar="FILE", help="also write every turn of every setting here")
    add("--chart", type=Path, metavar="FILE", help="also draw the ratios here, as .svg or .png")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.workloads if name not in WORKLOADS]:
        parser.error(f"unknown workloads: {', '.join(unknown)}; known: {', '.join(WORKLOADS)}")
    if not 1 <= arguments.threads <= machine.processors():
        parser.error(f"--threads must be from 1 to {machine.processors()} on this machine")
    for path in filter(None, [arguments.json, arguments.chart]):
        if not path.parent.is_dir():
            parser.error(f"there is no folder {path.parent}")
    if arguments.chart and arguments.chart.suffix not in (".svg", ".png"):
        parser.error("--chart must end in .svg or .png")
    arguments.workloads = [
        name
        for name in _chosen(arguments.workloads, arguments.extra)
        if _is_wanted(WORKLOADS[name].group, arguments.only, arguments.peers)
    ]
    if not arguments.workloads:
        parser.error("--only and --peers leave out every one of these workloads")
    return arguments


def _chosen(names: list[str], extra: bool) -> list[str]:
    held_out = [name for name, workload in WORKLOADS.items() if workload.group.is_held_out]
    names = names or [name for name in WORKLOADS if name not in held_out]
    return list(dict.fromkeys(names + held_out if extra else names))


def _is_wanted(group: Group, only: str | None, peers: list[str]) -> bool:
    kind = "training" if group.is_training else "inference"
    return only in (None, kind) and any(peer.NAME in peers for peer in peers_of(group))


def _versions(peers: list[str]) -> dict[str, str]:
    """Plait's is the commit. PyTorch's decides how the models are spelled."""
    command = ["git", "describe", "--always", "--dirty"]
    commit = subprocess.check_output(command, cwd=toolchain.ROOT, text=True).strip()
    return {"plait": commit} | {
        name: importlib.metadata.version(name) for name in [*map(package, peers), "torch"]
    }


def main() -> int:
    arguments = _arguments()
    names = arguments.workloads
    limits = Limits(int(arguments.memory * GIB), arguments.timeout)
    options = contest.Options(arguments.peers, arguments.threads, arguments.turn, limits)
    model_cache.generate_missing(names)
    probe = machine.Probe.build()
    versions = _versions(options.peers)

    results = []
    peak_flops = 0.0
    for name in names:
        print(f"measuring {name}", file=sys.stderr)
        results.append(contest.measure(name, options, probe))
        # A machine's clock and its neighbours change, so one reading would often be too low.
        peak_flops = max(peak_flops, probe.flops_per_second(options.threads))
    run = report.Run(
        processor=machine.processor_name(),
        threads=options.threads,
        turn_seconds=options.turn_seconds,
        peak_gflops=peak_flops / 1e9,
        memory_gb_per_second=probe.bytes_per_second(options.threads, UNCACHED_BYTES) / 1e9,
        versions=versions,
        results=results,
    )
    print(report.markdown(run))
    if arguments.json:
        arguments.json.write_text(json.dumps(dataclasses.asdict(run), indent=2) + "\n")
    if arguments.chart:
        chart.save(run, arguments.chart)
    return int(any(result.failed for result in results))


if __name__ == "__main__":
    with toolchain.plain_errors():
        sys.exit(main())
