"""Forked children, as multiprocessing and pre-forking servers make them. Each case is a process."""

import subprocess
import sys
import textwrap

from tests.ranks_test import mpiexec

PRELUDE = """
import multiprocessing, os, signal, sys, threading, time, warnings
import numpy as np
import plait

warnings.simplefilter("ignore", DeprecationWarning)  # Python's own, about forking with threads.

rng = np.random.default_rng(0)
weights = rng.standard_normal((256, 256), np.float32)
b = plait.Builder(opset=21)
steps = b.state("steps", 0)
b.output(b.op("Tanh", b.op("MatMul", b.input("x"), weights), out="y"))

step = b.entry("step")
step.output(step.op("Add", steps, 1, out=steps))

loop, body = b.entry("loop"), b.block()
body.input("turn")
body.output(body.input("go"), body.op("Add", body.input("count"), 1))
loop.output(loop.op("Loop", loop.input("turns", np.int64, []), True, 0, body=body))

program = b.build()
x = rng.standard_normal((512, 256), np.float32)


def predict(session, rows=512):
    return session.run({"x": x[:rows]})["y"]


def in_child(work):
    child = os.fork()
    if child == 0:
        signal.alarm(60)
        work()
        sys.exit()  # Python destroys whatever sessions are left.
    assert os.waitpid(child, 0)[1] == 0


def refusal(call):
    try:
        call()
    except plait.Error as error:
        return str(error)
"""


def passes(code, launcher=()):
    command = [*launcher, sys.executable, "-c", PRELUDE + textwrap.dedent(code)]
    result = subprocess.run(command, capture_output=True, text=True, timeout=120, check=False)
    assert (result.returncode, result.stderr) == (0, "")


def test_a_pool_gets_the_parents_bits_from_its_session_or_a_new_one():
    passes("""
        session = plait.Session(program, threads=2)
        sizes = [512, 1, 300, 512]
        expected = [predict(session, rows) for rows in sizes]
        session.run({}, entry="step")

        def inherited(rows):
            return predict(session, rows)

        def new(rows):
            return predict(plait.Session(program, threads=2), rows)

        def stepped(_):
            return int(session.run({}, entry="step")["steps"])

        with multiprocessing.get_context("fork").Pool(2) as pool:
            for work in inherited, new:
                assert all(map(np.array_equal, pool.map(work, sizes), expected))
            assert min(pool.map(stepped, range(4))) == 2
        assert session.state["steps"] == 1
        in_child(lambda: None)
    """)


def test_other_threads_may_be_in_the_middle_of_runs():
    passes("""
        session = plait.Session(program, threads=2)
        expected, enough = predict(session), threading.Event()

        def serve(first):
            for rows in range(first, 10**9, 7):
                predict(session, 1 + rows % 512), session.run({}, entry="step")
                if enough.is_set():
                    break

        def work():
            # A machine that is very busy may outlast the fork's patience.
            if time.monotonic() - start < 1:
                assert np.array_equal(predict(session), expected)
                assert session.run({}, entry="step")["steps"] == session.state.version
            assert np.array_equal(predict(plait.Session(program, threads=2)), expected)

        threads = [threading.Thread(target=serve, args=[i], daemon=True) for i in range(3)]
        for thread in threads:
            thread.start()
        for _ in range(8):
            start = time.monotonic()
            in_child(work)
        enough.set()
        for thread in threads:
            thread.join()
    """)


def test_a_run_of_the_main_thread_goes_on_while_a_fork_waits():
    # Such a run asks for the GIL now and then, which the forking thread has.
    passes("""
        session, running = plait.Session(program, threads=1), threading.Event()
        clock = time.pthread_getcpuclockid(threading.main_thread().ident)
        spent = []

        def fork_and_interrupt():
            running.wait()
            start = time.clock_gettime(clock)
            while time.clock_gettime(clock) < start + 0.1:
                time.sleep(0.01)
            # It asks every 50 ms, so it has not stopped there if it gets further than that.
            for _ in range(3):
                start = time.clock_gettime(clock)
                if os.fork() == 0:
                    os._exit(0)
                spent.append(time.clock_gettime(clock) - start)
                os.wait()
                if spent[-1] > 0.1:
                    break
            os.kill(os.getpid(), signal.SIGINT)

        signal.signal(signal.SIGINT, signal.default_int_handler)
        threading.Thread(target=fork_and_interrupt).start()
        try:
            running.set()
            session.run({"turns": 2**62}, entry="loop")
        except KeyboardInterrupt:
            assert spent[-1] > 0.1, spent
    """)


def test_a_run_that_goes_on_and_on_keeps_its_session_from_the_child():
    passes("""
        session = plait.Session(program)

        def work():
            assert "forked during a call on the session" in refusal(lambda: predict(session))
            predict(plait.Session(program))
            os._exit(0)

        def fork_and_interrupt():
            while session.memory()["cpu"] == idle:
                time.sleep(0.01)
            try:
                in_child(work)
            finally:
                os.kill(os.getpid(), signal.SIGINT)

        signal.signal(signal.SIGINT, signal.default_int_handler)
        idle = session.memory()["cpu"]
        threading.Thread(target=fork_and_interrupt).start()
        try:
            session.run({"turns": 2**62}, entry="loop")
        except KeyboardInterrupt:
            predict(session)
    """)


def test_a_device_is_for_whichever_process_uses_it_first():
    passes("""
        def on_the_device():
            return plait.Session(program, device="opencl")

        in_child(lambda: on_the_device().run({}, entry="step"))
        session = on_the_device()
        session.run({}, entry="step")

        def work():
            assert '"spawn"' in refusal(lambda: session.run({}, entry="step"))
            assert "OpenCL was in use before this process was forked" in refusal(on_the_device)
            predict(plait.Session(program))

        in_child(work)
        assert session.run({}, entry="step")["steps"] == 2
    """)


def test_a_ranks_child_is_no_rank_and_leaves_the_job_alone():
    code = """
        ranks = plait.Ranks()
        session = plait.Session(program, ranks=ranks)

        def work():
            for call in plait.Ranks, lambda: ranks.sum(1), lambda: predict(session):
                assert "MPI was in use before this process was forked" in refusal(call)
            predict(plait.Session(program))

        in_child(work)
        assert ranks.sum(1) == 2 and session.replicas_agree()
    """
    passes(code, launcher=mpiexec(2))
