"""Training on two OpenCL devices, and on real processes that `mpiexec` starts on this machine."""

import itertools
import json
import os
import re
import signal
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import numpy as np
import pytest

from devtools import toolchain
from tests import training_cli as cli
from tests.cli import command as cli_command

SAMPLES = 97  # With batches of 16, the last has one sample, and so leaves replicas idle.
FLAGS = ["--batch-size", 16, "--lr", 0.01, "--threads", 1]


def mpiexec(ranks, mpi="mpich"):
    launcher = toolchain.conda_environment(mpi) / "bin/mpiexec"
    more = ["--allow-run-as-root", "--oversubscribe", "--mca", "btl", "self,sm"]
    return [str(launcher), *(more if mpi == "openmpi" else []), "-n", str(ranks)]


def run(*command, status=0, **options):
    result = subprocess.run(
        list(map(str, command)), capture_output=True, text=True, check=False, timeout=200, **options
    )
    assert result.returncode == status, result.stdout + result.stderr
    return result


def train(ranks, *flags, status=0, mpi="mpich", **places):
    launcher = mpiexec(ranks, mpi) if ranks > 1 else []
    return run(*launcher, *cli_command(*cli.arguments(*FLAGS, *flags, **places)), status=status)


def differently(first, second, status=1):
    """Starts two ranks with their own arguments."""
    commands = [cli_command(*arguments, *FLAGS) for arguments in (first, second)]
    return run(*mpiexec(1), *commands[0], ":", "-n", 1, *commands[1], status=status)


def write_task(width=24):
    """A model with a table, dropout and no batch norm, and labels of which some are ignored."""
    random = np.random.default_rng(0)

    def weights(*shape):
        return (random.standard_normal(shape) / np.sqrt(shape[0])).astype(np.float32)

    cli.model(
        """(float[N, 7] x, int64[N] word) => (float[N, 3] scores) {
            a = Gemm(x, first, bias)
            b = Gather(table, word)
            c = Add(a, b)
            d = Relu(c)
            e = Dropout(d)
            f = MatMul(e, second)
            g = Tanh(f)
            h = MatMul(g, third)
            i = Tanh(h)
            scores = MatMul(i, last)
        }""",
        first=weights(7, width),
        bias=weights(width),
        table=weights(500, width),
        second=weights(width, width),
        third=weights(width, width),
        last=weights(width, 3),
    )
    x = random.standard_normal((SAMPLES, 7), np.float32)
    labels = np.where(np.arange(SAMPLES) % 5 == 1, -100, x[:, :3].argmax(1))
    cli.save(x=x, word=random.integers(0, 500, SAMPLES), labels=labels)


@pytest.fixture(autouse=True)
def task(in_an_empty_folder):
    write_task()


def assert_same_training(result, folder, alone, its_folder="alone"):
    for figure in ["loss", "val_loss", "val_accuracy"]:
        got = cli.figures(result, figure)
        np.testing.assert_allclose(got, cli.figures(alone, figure)[-len(got) :], rtol=2e-5)
    got = cli.read_safetensors(f"{folder}/checkpoint.safetensors")
    for name, wanted in cli.read_safetensors(f"{its_folder}/checkpoint.safetensors").items():
        assert np.linalg.norm(got[name] - wanted) <= 1e-4 * np.linalg.norm(wanted), name


@pytest.mark.parametrize(
    "recipe",
    [
        [],
        ["--shard-optimizer", "--clip-norm", 0.5],
        ["--shard-optimizer", "--optimizer", "sgd", "--momentum", 0.9, "--accumulate", 2],
    ],
    ids=["adam", "sharded-clipped", "sharded-accumulated"],
)
@pytest.mark.parametrize(
    ("ranks", "devices"),
    [(1, "opencl:0,opencl:1"), (2, "cpu"), (3, "cpu"), (2, "opencl")],
)
def test_follows_the_curve_of_one_device(ranks, devices, recipe):
    flags = ["--epochs", 4, "--val-input-dir", ".", *recipe]
    alone = train(1, *flags, out="alone")
    shared = train(ranks, *flags, "--device", devices)
    assert len(cli.figures(shared, "loss")) == 4
    assert cli.figures(shared, "val_loss")[-1] < cli.figures(shared, "val_loss")[0]
    assert_same_training(shared, "out", alone)
    assert f"the {max(ranks, 2)} replicas are bit-identical" in shared.stdout
    assert Path("out/trained.onnx").exists()


@pytest.mark.full
def test_open_mpi_does_too():
    flags = ["--epochs", 2, "--val-input-dir", ".", "--shard-optimizer"]
    assert_same_training(train(3, *flags, mpi="openmpi"), "out", train(1, *flags, out="alone"))


def test_a_checkpoint_of_three_ranks_resumes_on_two_and_then_on_one():
    flags = ["--val-input-dir", ".", "--resume"]
    train(3, *flags, "--steps", 5, "--shard-optimizer")
    assert "resuming after step 5" in train(2, *flags, "--steps", 11, "--shard-optimizer").stdout
    last = train(1, *flags, "--steps", 14)
    assert_same_training(last, "out", train(1, *flags, "--steps", 14, out="alone"))


def test_the_same_ranks_resume_to_the_same_bits():
    train(2, "--steps", 9, "--shard-optimizer", out="straight")
    train(2, "--steps", 4, "--shard-optimizer")
    train(2, "--steps", 9, "--shard-optimizer", "--resume")
    for name in ["checkpoint.safetensors", "weights.safetensors"]:
        assert Path("out", name).read_bytes() == Path("straight", name).read_bytes()


def test_alone_keeps_the_ranks_apart():
    result = differently(
        cli.arguments("--alone", out="a"), cli.arguments("--alone", "--seed", 1, out="b"), status=0
    )
    assert len(cli.figures(result, "loss")) == 2


class TestAtTheStart:
    def test_another_model(self):
        Path("m.onnx").rename("first.onnx")
        write_task(width=8)
        result = differently(cli.arguments(model="first.onnx"), cli.arguments())
        assert re.search("the ranks disagree: rank 0 is given the model .* rank 1", result.stderr)
        assert not Path("out").exists()

    @pytest.mark.parametrize(
        ("flags", "message"),
        [
            (["--seed", 3], r"rank 0 is given --seed \(0\), but rank 1 is given --seed \(3\)"),
            (["--epochs", 2], "rank 0 is to stop at step 7.*rank 1 is to stop at step 14"),
            (["--shard-optimizer"], "rank 1 is opening a program .*, a sharded optimizer"),
            (["--checkpoint-every", 2], "and save every 7, but rank 1 .* and save every 2"),
            (["--kernels", "portable"], "tuned kernels, but rank 1 .* portable kernels"),
            (["--labels", "lost.npy"], "rank 1: .*lost.npy"),
        ],
    )
    def test_other_flags(self, flags, message):
        result = differently(cli.arguments(), cli.arguments(*flags))
        assert len(re.findall(f"^error: .*{message}", result.stderr, re.M)) == 1, result.stderr

    def test_a_bad_sample_in_the_share_of_the_last_rank(self):
        x = np.load("x.npy")
        x[90, 2] = np.nan
        cli.save(x=x)
        assert re.search("rank 2: .*sample 90 has the value nan", train(3, status=1).stderr)

    def test_another_copy_of_the_data(self):
        np.save("stale.npy", np.roll(np.load("labels.npy"), 1))
        result = differently(cli.arguments(), cli.arguments("--labels", "stale.npy"))
        assert "the ranks disagree: rank 0 is given data of i64[97]" in result.stderr

    def test_a_folder_that_is_taken(self):
        train(1)
        assert "rank 0: out/checkpoint.safetensors exists" in train(2, status=1).stderr

    def test_more_devices_than_ranks(self):
        result = train(2, "--device", "opencl:0,opencl:1,opencl:2", status=1)
        assert "start as many ranks as devices" in result.stderr

    def test_no_mpi(self):
        command = cli_command(*cli.arguments())
        variables = os.environ | {"PMI_SIZE": "2", "PLAIT_MPI_LIBRARY": "/nowhere/libmpi.so"}
        assert "set PLAIT_MPI_LIBRARY" in run(*command, env=variables, status=1).stderr

    def test_a_rank_that_never_comes(self):
        command = cli_command(*cli.arguments("--rank-timeout", 1))
        result = subprocess.run(
            [*mpiexec(1), *command, ":", "-n", "1", "sleep", "150"],
            capture_output=True,
            text=True,
            check=False,
            timeout=100,
        )
        assert result.returncode != 0
        assert "did not join within the time-out of 1 s" in result.stderr


class TestMidway:
    @pytest.fixture
    def job(self):
        """Three ranks that have saved a checkpoint and are still at work, and their process ids."""
        flags = [
            "--epochs",
            10**6,
            "--checkpoint-every",
            3,
            "--rank-timeout",
            5,
            "--shard-optimizer",
        ]
        noting_the_pid = ["sh", "-c", 'echo $$ >"pid.$PMI_RANK"; exec "$@"', "sh"]
        with subprocess.Popen(
            [*mpiexec(3), *noting_the_pid, *cli_command(*cli.arguments(*FLAGS, *flags))],
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            text=True,
            env=os.environ | {"PATH": f"{Path(mpiexec(3)[0]).parent}:{os.defpath}"},
        ) as process:
            try:
                while not Path("out/checkpoint.safetensors").exists():
                    assert process.poll() is None, process.stderr.read()
                    time.sleep(0.01)
                yield process, [int(Path(f"pid.{rank}").read_text()) for rank in range(3)]
            finally:
                process.terminate()

    def assert_ends_with_a_whole_checkpoint(self, process):
        errors = process.communicate(timeout=100)[1]
        assert process.returncode != 0
        step = int(
            re.search("is at step ([0-9]+)", train(1, "--resume", "--steps", 1, status=1).stderr)[1]
        )
        flags = ["--steps", step + 2, "--val-input-dir", "."]
        assert f"resuming after step {step}" in train(2, *flags, "--resume").stdout
        return errors

    @pytest.mark.parametrize("victim", [0, 2])
    def test_a_rank_is_killed(self, job, victim):
        process, pids = job
        os.kill(pids[victim], signal.SIGKILL)
        self.assert_ends_with_a_whole_checkpoint(process)

    def test_a_rank_stalls(self, job):
        process, pids = job
        os.kill(pids[1], signal.SIGSTOP)
        errors = self.assert_ends_with_a_whole_checkpoint(process)
        assert "did not answer within the time-out of 5 s" in errors

    def test_one_rank_is_asked_to_stop(self, job):
        process, pids = job
        os.kill(pids[2], signal.SIGTERM)
        assert "interrupted" in self.assert_ends_with_a_whole_checkpoint(process)


def test_a_trace_has_reductions_queued_while_gradients_are_still_being_made():
    write_task(width=512)
    train(2, "--steps", 1, "--trace", "trace.json")
    events = json.loads(Path("trace.json").read_text())["traceEvents"]
    lanes = {event["tid"]: event["args"]["name"] for event in events if event["ph"] == "M"}
    spans = [(lanes[event["tid"]], event["name"]) for event in events if event["ph"] == "X"]
    assert ("collectives", "all-reduce of 262144 f32") in spans
    work = [name for _, name in spans if name in ("plait.MatMul", "queue plait.AllReduce")]
    turns = [name for name, _ in itertools.groupby(work)]
    assert turns.count("queue plait.AllReduce") >= 4, turns


def test_a_trace_replaces_nothing_but_a_trace():
    Path("config.json").write_text("{}")
    assert "is no trace" in train(1, "--trace", "config.json", status=1).stderr
    assert Path("config.json").read_text() == "{}"
    for _ in range(2):
        train(1, "--overwrite", "--trace", "out/trace.json")
    train(1, "--list", "--trace", "out/trace.json")
    assert json.loads(Path("out/trace.json").read_text())["traceEvents"]


class TestInterfaces:
    SCRIPT = """
        import sys, numpy as np, plait
        ranks = plait.Ranks(timeout=60)
        session = plait.Session("step.pb", threads=1, ranks=ranks, shard_optimizer=True)
        data = {name: np.load(name + ".npy")[:11] for name in session.input_names}
        share = {name: array[ranks.share(11)] for name, array in data.items()}
        losses = [float(session.run(share)["loss"]) for _ in range(3)]
    """

    @pytest.fixture(autouse=True)
    def program(self, task):
        train(1, "--steps", 1, "--save-program", "step.pb")

    def python(self, ranks, more, **options):
        script = textwrap.dedent(self.SCRIPT) + textwrap.dedent(more)
        return run(*(mpiexec(ranks) if ranks > 1 else []), sys.executable, "-c", script, **options)

    def test_python(self):
        more = """
            assert session.replicas_agree() and ranks.sum(len(share["x"])) == 11
            session.state["learning_rate"] = 0.5
            np.savez(f"{ranks.size}.{ranks.rank}.npz", losses=losses, **session.state.snapshot())
        """
        self.python(1, more)
        self.python(3, more)
        alone, first, *others = (np.load(f"{name}.npz") for name in ["1.0", "3.0", "3.1", "3.2"])
        for name in alone:
            np.testing.assert_allclose(first[name], alone[name], rtol=1e-3, atol=1e-6)
            assert all(other[name].tobytes() == first[name].tobytes() for other in others)

    @pytest.mark.parametrize(("level", "status"), [(1, 1), (2, 0)])
    def test_a_program_that_has_initialised_mpi(self, level, status):
        library = toolchain.conda_environment("mpich") / "lib/libmpi.so.12"
        before = f"""
            import atexit, ctypes
            mpi = ctypes.CDLL({str(library)!r})
            mpi.MPI_Init_thread(None, None, {level}, ctypes.byref(ctypes.c_int()))
            atexit.register(mpi.MPI_Finalize)
        """
        script = textwrap.dedent(before) + textwrap.dedent(self.SCRIPT)
        result = run(*mpiexec(2), sys.executable, "-c", script, status=status)
        assert ("MPI_THREAD_SERIALIZED" in result.stderr) == (status == 1)

    def test_a_slip_in_the_arguments_fails_that_call_on_all_ranks(self):
        more = """
            import pytest
            with pytest.raises(plait.Error, match="is missing"):
                session.run(share if ranks.rank == 0 else {})
            with pytest.raises(plait.Error, match="unknown device"):
                plait.Session("step.pb", device=["cpu", "gpu"][ranks.rank], ranks=ranks)
            session.run(share)
            assert session.state["step"] == 4
        """
        self.python(2, more)

    def test_ops_along_the_samples_see_the_whole_batch(self):
        more = """
            b = plait.Builder(opset=23)
            x = b.input("x", np.float32, [None, 3, 2])
            stretched = b.op("Resize", x, None, [2.0, 1.0, 1.0], mode="linear")
            count, table = b.op("Shape", x, end=1), np.arange(600, dtype="f4").reshape(100, 3, 2)
            zeros = b.op("Cast", b.op("Mul", x, 0.0), to=np.int64)
            image = b.op("Reshape", x, [1, 1, -1, 6])
            b.op("Add", b.state("runs", 0), 1, out="runs")
            results = {
                "DFT": b.op("DFT", x, None, 0),
                "MeanVariance": b.op("MeanVarianceNormalization", x, axes=[0, 2]),
                "Trilu": b.op("Trilu", b.op("Flatten", x)),
                "EyeLike": b.op("EyeLike", b.op("Flatten", x)),
                "ReverseSequence": b.op("ReverseSequence", x, [3, 3, 3]),
                "Pad": b.op("Pad", x, [1, 0, 0, -1, 0, 0]),
                "InstanceNorm": b.op("InstanceNormalization", image, [1.0], [0.0]),
                "GroupNorm": b.op("GroupNormalization", image, [1.0], [0.0], num_groups=1),
                "LpPool": b.op("LpPool", image, kernel_shape=[3, 1], pads=[1, 0, 1, 0]),
                "LRN": b.op("LRN", b.op("Unsqueeze", x, [0]), size=3, alpha=1.0),
                "Attention": b.op("Attention", image, image, image),
                "Causal": b.op("Attention", image, image, image, is_causal=1),
                "Quantize": b.op("Cast", b.op("DynamicQuantizeLinear", x, out=3)[0], to=np.float32),
                "Einsum": b.op("Einsum", x, x, equation="iab,jab->iab"),
                "Resize": b.op("Resize", stretched, None, [0.5, 1.0, 1.0], mode="linear"),
                "Split": b.op("Split", stretched, num_outputs=2, out=2)[1],
                "Slice": b.op("Slice", stretched, [0], count),
                "Table": b.op("Slice", table, [0], count),
                "Rows": b.op("GatherElements", table, zeros, axis=1),
                "Halves": b.op("Split", b.op("Concat", x, x, axis=0), num_outputs=2, out=2)[1],
            }
            for name, y in results.items():
                b.output(b.op("Reshape", y, [-1, 6], out=name))
            x, mine = np.random.default_rng(0).standard_normal((4, 3, 2), "f4"), ranks.share(4)
            whole = plait.Session(b.build()).run({"x": x})
            for name, y in plait.Session(b.build(), ranks=ranks).run({"x": x[mine]}).items():
                np.testing.assert_allclose(y, whole[name][mine], atol=1e-5, err_msg=name)
        """
        self.python(2, more)

    def test_a_call_that_one_rank_makes_after_the_others_have_ended(self):
        more = """
            import pytest
            for _ in range(2 * (ranks.rank == 0)):
                with pytest.raises(plait.Error, match="but rank 1 is at its end"):
                    session.save_state("alone.safetensors")
        """
        self.python(2, more)

    def test_an_exception_on_one_rank_ends_the_others(self):
        more = """
            if ranks.rank == 1:
                raise ValueError("a slip")
            plait.Ranks(timeout=1000)
            session.run(share)
        """
        script = textwrap.dedent(self.SCRIPT) + textwrap.dedent(more)
        result = subprocess.run(
            [*mpiexec(2), sys.executable, "-c", script],
            capture_output=True,
            check=False,
            timeout=100,
        )
        assert result.returncode != 0
