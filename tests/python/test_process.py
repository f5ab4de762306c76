"""Threads, signals, forks and the interpreter's exit."""

import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from small_models import loop, products, unary

from tools.driver import on_backend

inlay = pytest.importorskip("inlay_runtime")

FOR_EVER = {"trips": 2**62}


@pytest.fixture
def script(tmp_path):
    """Runs Python in which `source` is the path of a model. A call that hangs fails it."""

    def run(model, text):
        (tmp_path / "model.onnx").write_bytes(model)
        start = "import os, signal, sys, threading, time, numpy as np, inlay_runtime as inlay\n"
        command = [sys.executable, "-c", f"{start}source = sys.argv[1]\n{text}", tmp_path / "model.onnx"]
        result = subprocess.run(command, capture_output=True, text=True, timeout=120)
        assert (result.returncode, result.stderr) == (0, "")
        return result.stdout.split()

    return run


def test_threads_share_a_model():
    model = inlay.load(unary("Neg"))

    def work(number):
        x = np.full((number + 1, 1024), number, np.float32)
        return all(np.array_equal(model.run({"x": x})[0], -x) for _ in range(100))

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(work, range(8)))


def test_a_run_lets_other_threads_on_but_not_into_its_runner():
    runner, refusals = inlay.load(loop()).runner(), []
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(runner.run, FOR_EVER, timeout=1)
        while not running.done():
            time.sleep(0.01)
            try:
                runner.forbid_copies(False)
            except inlay.Error as error:
                refusals.append(error.message)
    assert set(refusals) == {"the runner is in use; give each thread its own"}
    assert isinstance(running.exception(), inlay.DeadlineError)
    assert runner.run({"trips": 5}) == [5]


@pytest.mark.parametrize("timeout", [-1, float("nan"), "soon"])
def test_a_wrong_timeout_is_refused(timeout):
    with pytest.raises(inlay.InvalidArgumentError, match="timeout"):
        inlay.load(loop()).run({"trips": 1}, timeout=timeout)


@pytest.mark.parametrize(
    ("make", "setup"),
    [
        (loop, "run = inlay.load(source).run; call = lambda: run({'trips': 2**62})"),
        (
            lambda: products(5000, 256),
            "run = inlay.load(source, backends='reference').run\n"
            "call = lambda: run({'x0': np.ones((1024, 256), np.float32)})",
        ),
        (lambda: products(20000, 256, from_constant=True), "call = lambda: inlay.load(source)"),
    ],
    ids=["loop", "steps", "load"],
)
def test_ctrl_c_stops_what_would_take_minutes(script, make, setup):
    text = f"""{setup}
signal.signal(signal.SIGINT, signal.default_int_handler)
threading.Timer(0.2, os.kill, [os.getpid(), signal.SIGINT]).start()
try:
    call()
except KeyboardInterrupt:
    print("stopped")
"""
    assert script(make(), text) == ["stopped"]


def test_a_signal_is_handled_during_a_run_which_then_goes_on(script):
    text = """
runner = inlay.load(source).runner()
def handler(*_):
    try:
        runner.reset()
    except inlay.Error:
        print("during")
signal.signal(signal.SIGALRM, handler)
signal.setitimer(signal.ITIMER_REAL, 0.1)
try:
    runner.run({"trips": 2**62}, timeout=1)
except TimeoutError:
    print(runner.run({"trips": 3})[0])
"""
    assert script(loop(), text) == ["during", "3"]


def test_the_interpreter_exits_while_daemon_threads_convert_inputs(script):
    text = """
model = inlay.load(source)
def wait():
    while True:
        time.sleep(0.001)
class Array:
    def __array__(self, *_, **__): wait()
class Tensor:
    def __dlpack__(self, **_): wait()
class SlowExit:
    def __del__(self, sleep=time.sleep): sleep(0.2)
sys.modules["slow_exit"] = SlowExit()
for value in Array(), Tensor():
    threading.Thread(target=model.run, args=[{"trips": value}], daemon=True).start()
time.sleep(0.1)
print("done")
"""
    assert script(loop(), text) == ["done"]


@pytest.mark.parametrize("trips", [1, 2**62])
def test_the_interpreter_exits_while_daemon_threads_run(script, trips):
    text = f"""
model = inlay.load(source)
def work():
    while True:
        model.run({{"trips": {trips}}})
for _ in range(3):
    threading.Thread(target=work, daemon=True).start()
kept = model.run({{"trips": 3}}), model.runner()
time.sleep(0.1)
print("done")
"""
    assert script(loop(), text) == ["done"]


def test_a_forked_child_runs_on_the_cpu_and_keeps_off_opencl(script):
    text = f"""
import warnings
warnings.filterwarnings("ignore", category=DeprecationWarning)
x = {{"x0": np.ones((64, 256), np.float32)}}
on_cpu, on_device = inlay.load(source, cpu={{"threads": 2}}), inlay.load(source, **{on_backend("opencl")})
runner = on_device.runner()
print(on_cpu.run(x)[0].min(), runner.run(x)[0].min(), flush=True)
if os.fork() == 0:
    print(on_cpu.run(x)[0].min(), inlay.load(source, cpu={{"threads": 2}}).run(x)[0].min())
    for lost in (on_device, runner):
        try:
            lost.run(x)
        except inlay.Error as error:
            print(error.code)
    with warnings.catch_warnings(record=True) as seen:
        print(inlay.load(source, **{on_backend("opencl")}).info.nodes[0].backend, len(seen))
    sys.exit()
print(os.wait()[1], runner.run(x)[0].min())
"""
    assert script(products(2, 256), text) == [
        *["1.0"] * 4,
        "unavailable",
        "unavailable",
        "cpu",
        "1",
        "0",
        "1.0",
    ]
