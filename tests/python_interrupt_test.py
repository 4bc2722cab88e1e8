"""Ctrl-C, as a real signal to another process. No run here would end in time by itself."""

import signal
import subprocess
import sys
import textwrap

import pytest

PRELUDE = """
import os, signal, sys, threading, time
import numpy as np
import plait

signal.signal(signal.SIGINT, signal.default_int_handler)

b = plait.Builder(opset=21)
steps = b.state("steps", 0)
b.output(b.op("Add", steps, 1, out=steps))

loop, body = b.entry("loop"), b.block()
body.input("turn")
body.output(body.input("go"), body.op("Add", body.input("count"), 1))
count = loop.op("Loop", loop.input("turns", np.int64, []), True, 0, body=body, out="count")
loop.op("Add", steps, 1, out=steps)
loop.output(count)

# Two short branches and then a long tail, which any thread may be left with.
plan = b.entry("plan")
x = plan.input("x")
y = plan.op("Add", plan.op("MatMul", x, x), plan.op("MatMul", plan.op("Sin", x), x))
for _ in range(3000):
    y = plan.op("MatMul", y, x)
plan.op("Add", steps, 1, out=steps)
plan.output(y)

session = plait.Session(b.build(), threads=2)


def endless():
    session.run({"turns": 2**62}, entry="loop")


def long_plan():
    session.run({"x": np.zeros((1500, 1500), np.float32)}, entry="plan")


def interrupt(after=0.3):
    threading.Timer(after, os.kill, [os.getpid(), signal.SIGINT]).start()


def interrupted(call, kind=KeyboardInterrupt):
    try:
        call()
    except kind:
        return True
"""


def python(code):
    command = [sys.executable, "-c", PRELUDE + textwrap.dedent(code)]
    return subprocess.run(command, capture_output=True, text=True, timeout=120, check=False)


def passes(code):
    result = python(code)
    assert (result.returncode, result.stderr) == (0, "")


@pytest.mark.parametrize("call", ["endless", "long_plan"])
def test_it_ends_a_run_and_changes_nothing(call):
    # The first comes before the run counts as long.
    passes(f"""
        for after in 0.02, 0.3:
            assert interrupted(lambda: (interrupt(after), {call}()))
        assert session.state.version == 0
        assert session.run({{}})["steps"] == 1
        assert interrupted(lambda: (interrupt(0), time.sleep(100)))
    """)


def test_it_ends_a_wait_for_another_threads_step_and_leaves_that_alone():
    passes("""
        session.run({"turns": 1}, entry="loop"), session.run({})  # Both now have their plans.
        other = threading.Thread(target=endless, daemon=True)
        other.start()
        while not interrupted(lambda: session.run({}, timeout=0.3), plait.Error):
            time.sleep(0.01)
        version = session.state.version
        assert interrupted(lambda: (interrupt(), session.run({})))
        assert other.is_alive() and session.state.version == version
    """)


def test_a_users_handler_may_use_the_session_and_decides_whether_the_run_goes_on():
    passes("""
        def handler(number, frame):
            assert number == signal.SIGINT
            if session.run({})["steps"] == 3:
                raise LookupError
            interrupt(0.02 if session.state["steps"] == 1 else 0.2)

        signal.signal(signal.SIGINT, handler)
        assert interrupted(lambda: (interrupt(), endless()), LookupError)
        assert session.state["steps"] == 3
    """)


def test_an_event_loop_hears_of_each_signal_once():
    passes("""
        reader, writer = os.pipe2(os.O_NONBLOCK)
        signal.set_wakeup_fd(writer)
        for after in 0.02, 0.3:
            assert interrupted(lambda: (interrupt(after), endless()))
            assert os.read(reader, 10) == bytes([signal.SIGINT])
    """)


def test_an_ignored_signal_is_ignored():
    passes("""
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        interrupt(0.2)
        late = lambda: session.run({"turns": 2**62}, entry="loop", timeout=0.5)
        assert interrupted(late, plait.Error)
    """)


def test_the_systems_own_action_is_left_in_place():
    result = python("signal.signal(signal.SIGINT, signal.SIG_DFL); interrupt(); endless()")
    assert result.returncode == -signal.SIGINT


def test_a_simulated_signal_counts():
    passes("""
        import _thread
        threading.Timer(0.3, _thread.interrupt_main).start()
        assert interrupted(endless)
    """)
