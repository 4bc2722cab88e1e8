"""Times steps that two ranks share, beside PyTorch's DDP on Gloo, and predicts those of more.

./dev python --peers -m benchmarks.ranks [WORKLOAD...]

Each rank has one processor, one thread and the workload's whole batch.
"""

import ctypes
import json
import math
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

import plait
from benchmarks import model_cache
from benchmarks.report import table
from benchmarks.workloads import WORKLOADS

NAMES = ["resnet18", "gpt_small", "tied_gpt", "depthwise", "odd_mlp", "recommender"]
TURNS = 21
TURN_SECONDS = 0.2

# What the prediction assumes of a network: seconds a message, and bytes a second for each rank.
NETWORKS = {"100 Gbit/s, 5 µs": (5e-6, 12.5e9), "10 Gbit/s, 30 µs": (30e-6, 1.25e9)}
SIZES = [8, 32, 128, 512]
MEETINGS = 6  # In a step of `plait train`.


@dataclass(frozen=True)
class Traffic:
    """Of one rank in one step."""

    reduced: int  # Bytes, in all-reduces.
    gathered: int  # Bytes that it gives to all-gathers.
    collectives: int
    overlapped: float  # The part of the bytes that had arrived when the last gradient was made.


def _traffic(name: str, folder: Path) -> Traffic:
    """Reads the last of some steps from a trace of the CLI."""
    steps = 20
    batches = model_cache.batches(name)[: 2 * steps]
    for key in batches[0]:
        np.save(folder / f"{key}.npy", np.concatenate([batch[key] for batch in batches]))
    size = 2 * len(batches[0]["labels"])
    flags = ["--input-dir", folder, "--batch-size", size, "--trace", folder / "trace.json"]
    _launch(os.environ["PLAIT_CLI"], "train", model_cache.model(name), *flags)
    events = json.loads((folder / "trace.json").read_text())["traceEvents"]
    queued = [event for event in events if event["name"].startswith("queue plait.All")]
    last = queued[-(len(queued) // steps) :]
    reduced = gathered = early = 0
    for event in events:
        found = re.fullmatch(r"all-(reduce|gather) of (\d+) \w(\d+)", event["name"])
        if found and event["ts"] >= last[0]["ts"]:
            size = int(found[2]) * int(found[3]) // 8
            reduced += size * (found[1] == "reduce")
            gathered += size * (found[1] == "gather")
            early += size * (event["ts"] + event["dur"] <= last[-1]["ts"])
    return Traffic(reduced, gathered, len(last), early / (reduced + gathered))


def _launch(*command: object) -> str:
    launcher = ["mpiexec", "-n", "2", "-bind-to", "hwthread"]
    return subprocess.check_output([*launcher, *map(str, command)], text=True)


def _bare_all_reduce(size: int) -> Callable[[int], object]:
    """MPICH's blocking call, in place, on `size` bytes of floats."""
    mpi = ctypes.CDLL(os.environ["PLAIT_MPI_LIBRARY"])
    values = np.zeros(size // 4, np.float32)
    in_place, floats, add, world = ctypes.c_void_p(-1), 0x4C00040A, 0x58000003, 0x44000000
    return lambda _: mpi.MPI_Allreduce(
        in_place, ctypes.c_void_p(values.ctypes.data), len(values), floats, add, world
    )


def _ddp(name: str, rank: int, folder: Path) -> Callable[..., Any]:
    import torch

    from benchmarks.generators import generate

    torch.set_num_threads(1)
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    store = f"file://{folder}/store"
    torch.distributed.init_process_group("gloo", init_method=store, rank=rank, world_size=2)
    task = generate(WORKLOADS[name])
    model = torch.nn.parallel.DistributedDataParallel(
        task.model, forward_sync_buffers=False, gradient_as_bucket_view=True, static_graph=True
    )
    shared = type(task)(model, task.data, task.optimizer)
    step = shared.stepper(shared.loss)
    return lambda batch: step(*(torch.from_numpy(batch[key]) for key in task.data)).item()


def _work(name: str, folder: Path, reduced: int) -> None:
    """One of the two ranks. The first prints the median milliseconds of each contestant."""
    ranks = plait.Ranks()
    batches = model_cache.batches(name)[ranks.rank :: 2]
    model = model_cache.model(name)
    alone = plait.Session(model, threads=1)
    shared = plait.Session(model, threads=1, ranks=ranks)
    sharded = plait.Session(model, threads=1, ranks=ranks, shard_optimizer=True)
    state = {"state": shared.memory()["cpu"], "sharded_state": sharded.memory()["cpu"]}
    ddp = _ddp(name, ranks.rank, folder)
    for batch in batches[:3]:
        wanted = ranks.sum(ddp(batch)) / 2
        for session in shared, sharded:
            # Dropout draws other numbers than PyTorch's.
            np.testing.assert_allclose(session.run(batch)["loss"], wanted, rtol=2e-2)

    def on_batches(step: Callable[..., Any]) -> Callable[[int], object]:
        return lambda index: step(batches[index % len(batches)])

    contestants = {
        "alone": on_batches(alone.run) if ranks.rank == 0 else lambda _: None,
        "apart": on_batches(alone.run),
        "bare": _bare_all_reduce(reduced),
        "shared": on_batches(shared.run),
        "sharded": on_batches(sharded.run),
        "ddp": on_batches(ddp),
    }
    counts = dict.fromkeys(contestants, 3)
    times: dict[str, list[float]] = {key: [] for key in contestants}
    for _ in range(1 + TURNS):
        for key, step in contestants.items():
            step(0)
            ranks.sum(0)
            start = time.perf_counter()
            for index in range(counts[key]):
                step(index)
            ranks.sum(0)
            seconds = (time.perf_counter() - start) / counts[key]
            times[key].append(1e3 * seconds)
            counts[key] = 1 + int(TURN_SECONDS / (ranks.sum(seconds) / 2))
    if ranks.rank == 0:
        print(json.dumps({key: statistics.median(ms[1:]) for key, ms in times.items()} | state))


def _predicted_ms(
    compute: float, traffic: Traffic, ranks: int, network: tuple[float, float]
) -> float:
    """Recursive halving and doubling, with nothing overlapped."""
    latency, rate = network
    messages = (2 * traffic.collectives + MEETINGS) * math.log2(ranks)
    moved = (ranks - 1) * (2 * traffic.reduced / ranks + traffic.gathered + 24 * MEETINGS)
    return compute + 1e3 * (messages * latency + moved / rate)


def _report(results: dict[str, tuple[Traffic, dict[str, float]]]) -> None:
    steps, costs, predictions = [], [], []
    for name, (traffic, ms) in results.items():
        predicted = ms["alone"] + ms["bare"]
        times = [ms[key] for key in ("shared", "sharded", "ddp")]
        ratios = [f"{ms['ddp'] / ms['shared']:.2f}x", f"{predicted / ms['shared']:.0%}"]
        steps.append([f"`{name}`", *(f"{x:.3g}" for x in times), *ratios, f"{ms['apart']:.3g}"])
        sizes = [traffic.reduced, traffic.gathered, ms["state"], ms["sharded_state"]]
        costs.append(
            [
                *(f"`{name}`", f"{ms['alone']:.3g}", f"{ms['bare']:.3g}", str(traffic.collectives)),
                *(f"{size / 1e6:.3g}" for size in sizes),
                f"{traffic.overlapped:.0%}",
            ]
        )
        for title, network in NETWORKS.items():
            slow = [_predicted_ms(ms["alone"], traffic, size, network) for size in SIZES]
            cells = [f"{x:.3g} ({ms['alone'] / x:.0%})" for x in slow]
            predictions.append([f"`{name}`, {title}", *cells])
    times_head = ["ms a step", "Plait", "sharded", "DDP", "DDP / Plait", "of predicted", "apart"]
    megabytes = ["MB reduced", "MB gathered", "MB of state", "sharded"]
    print(
        table(times_head, steps),
        table(["a rank", "compute ms", "bare ms", "collectives", *megabytes, "overlapped"], costs),
        table(["predicted ms (efficiency)", *(f"{size} ranks" for size in SIZES)], predictions),
        sep="\n\n",
    )


def main(arguments: list[str]) -> None:
    if arguments[:1] == ["--rank"]:
        _work(arguments[1], Path(arguments[2]), int(arguments[3]))
        return
    results = {}
    for short in arguments or NAMES:
        name = f"train_{short}"
        model_cache.generate_missing([name])
        with tempfile.TemporaryDirectory() as folder:
            traffic = _traffic(name, Path(folder))
            worker = [sys.executable, "-m", "benchmarks.ranks", "--rank"]
            results[short] = traffic, json.loads(_launch(*worker, name, folder, traffic.reduced))
        print(short, asdict(traffic), results[short][1], file=sys.stderr)
    _report(results)


if __name__ == "__main__":
    main(sys.argv[1:])
