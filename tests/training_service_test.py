"""examples/training_service, built from the archive of `./dev package` and sent requests."""

import contextlib
import http.client
import json
import os
import re
import shutil
import signal
import socket
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from devtools import toolchain

# Nothing that is run is told where the checkout or the toolchain is.
BARE = {"PATH": os.defpath}


def compiler(name):
    return toolchain.conda_environment("libraries") / f"bin/x86_64-conda-linux-gnu-{name}"


def tool(name):
    return toolchain.conda_environment("service") / "bin" / name


@pytest.fixture(scope="module")
def program(c_root, tmp_path_factory):
    folder = tmp_path_factory.mktemp("service")
    source = shutil.copytree(c_root / "share/plait/training_service", folder / "source")
    settings = {
        "CMAKE_PREFIX_PATH": f"{c_root};{toolchain.conda_environment('service')}",
        "CMAKE_MAKE_PROGRAM": tool("ninja"),
        "CMAKE_CXX_COMPILER": compiler("g++"),
        "CMAKE_CXX_FLAGS": "-Wall -Wextra -Werror",
        # The system's may be older than this compiler's.
        "CMAKE_EXE_LINKER_FLAGS": "-static-libstdc++",
    }
    definitions = [f"-D{name}={value}" for name, value in settings.items()]
    for arguments in [["-GNinja", "-S", source, "-B", folder, *definitions], ["--build", folder]]:
        subprocess.run([tool("cmake"), *arguments], env=BARE, check=True)
    return folder / "training_service"


class Service:
    def __init__(self, command):
        self.process = subprocess.Popen(command, env=BARE, stdout=subprocess.PIPE, text=True)

    def await_port(self):
        line = self.process.stdout.readline()
        self.port = int(re.fullmatch(r"listening on http://127\.0\.0\.1:(\d+)\n", line)[1])

    def request(self, method, path, body=None, **headers):
        """The status and the reply. A dict is sent as JSON, and anything else as it is."""
        if isinstance(body, dict):
            body = json.dumps(body)
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=120)
        try:
            connection.request(method, path, body, {"Content-Type": "application/json"} | headers)
            response = connection.getresponse()
            return response.status, json.load(response)
        finally:
            connection.close()

    def post(self, path, body=None):
        status, reply = self.request("POST", path, body)
        assert status == 200, reply
        return reply

    def metrics(self):
        return self.request("GET", "/metrics")[1]

    def stop(self, how):
        self.process.send_signal(how)
        self.process.communicate()
        return self.process.returncode


@pytest.fixture
def model(c_root):
    return c_root / "share/plait/training_service/model.pbtxt"


@pytest.fixture
def checkpoint(tmp_path):
    (tmp_path / "saved").mkdir()
    return tmp_path / "saved/state.safetensors"


@pytest.fixture
def start(program, model, checkpoint):
    services = []

    def start(*flags, model=model, checkpoint=checkpoint):
        services.append(Service([program, model, checkpoint, "--port=0", *flags]))
        services[-1].await_port()
        return services[-1]

    yield start
    for service in services:
        service.process.kill()
        service.process.wait()
        service.process.stdout.close()


def batch(seed, size=32):
    """No line separates these classes: they are opposite quadrants."""
    x = np.random.default_rng(seed).uniform(-1, 1, (size, 2))
    return {"x": x.tolist(), "label": (x[:, 0] * x[:, 1] > 0).astype(int).tolist()}


HELD_OUT = batch(10**6, 200)


def loss(service):
    return service.post("/evaluate", HELD_OUT)["outputs"]["loss"]


def scores(service):
    return service.post("/predict", {"x": HELD_OUT["x"]})["outputs"]["scores"]


class TestService:
    def test_learns_while_it_predicts(self, start):
        service = start()
        before = loss(service)
        done = threading.Event()
        point = {"x": [[0.5, 0.5]]}

        def predict():
            return tuple(service.post("/predict", point)["outputs"]["scores"][0])

        def keep_predicting():
            seen = [predict()]
            while not done.wait(0.005):
                seen.append(predict())
            return seen

        between_steps = {predict()}
        with ThreadPoolExecutor(2) as pool:
            clients = [pool.submit(keep_predicting) for _ in range(2)]
            try:
                for step in range(300):
                    last = service.post("/train", batch(step))
                    between_steps.add(predict())
            finally:
                done.set()
        seen = [prediction for client in clients for prediction in client.result()]
        assert len(set(seen)) > 1
        assert set(seen) <= between_steps
        metrics = service.metrics()
        assert metrics.pop("memory_bytes") > 0
        assert metrics == {
            "steps": 300,
            "samples": 300 * 32,
            "loss": last["outputs"]["loss"],
            "saved_steps": 300,
            "checkpoint_error": None,
            "predictions": len(seen) + 301,
        }
        assert loss(service) < before / 3
        assert np.mean(np.argmax(scores(service), 1) == HELD_OUT["label"]) > 0.9

    def test_resumes_after_a_kill_with_the_same_bits(self, start, tmp_path):
        service = start("--checkpoint-every=1")
        answered = threading.Semaphore(0)

        def train():
            for step in range(10**6):
                service.post("/train", batch(step))
                answered.release()

        with ThreadPoolExecutor(1) as pool:
            client = pool.submit(train)
            try:
                assert all(answered.acquire(timeout=120) for _ in range(20))
            finally:
                service.stop(signal.SIGKILL)
        assert isinstance(client.exception(), OSError | http.client.HTTPException)

        resumed, unbroken = start(), start(checkpoint=tmp_path / "unbroken.safetensors")
        saved = resumed.metrics()["steps"]
        assert saved >= 20
        for step in range(saved + 5):
            reply = unbroken.post("/train", batch(step))
            if step >= saved:
                assert resumed.post("/train", batch(step))["outputs"] == reply["outputs"]
        assert scores(resumed) == scores(unbroken)
        assert resumed.metrics()["samples"] == unbroken.metrics()["samples"]

    def test_saves_when_told_to_stop(self, start):
        service = start()
        assert service.post("/train", batch(0))["saved_steps"] == 0
        assert service.stop(signal.SIGTERM) == 0
        assert start().metrics()["steps"] == 1

    def test_trains_on_when_it_cannot_save(self, start, checkpoint):
        service = start("--checkpoint-every=1")
        shutil.rmtree(checkpoint.parent)
        assert service.post("/train", batch(0))["saved_steps"] == 0
        assert str(checkpoint) in service.metrics()["checkpoint_error"]
        assert service.request("POST", "/checkpoint")[0] == 500
        checkpoint.parent.mkdir()
        assert service.post("/checkpoint") == {"saved_steps": 1}
        assert service.metrics()["checkpoint_error"] is None

    def test_refuses_bad_requests_and_changes_nothing(self, start):
        service = start("--max-request-bytes=100000")
        service.post("/train", batch(0))
        before = scores(service)
        good = {"x": [[1, 2]], "label": [0]}
        for body, status, words in [
            (b"{", 400, "parse error"),
            (b'{"\xff": 1}', 400, "UTF-8"),
            (b"[]", 400, "must be an object"),
            ({"x": [[1, 2]]}, 400, 'input "label" (i64) is missing'),
            (good | {"z": 1}, 400, 'no input "z"'),
            (good | {"x": []}, 400, "empty array"),
            (good | {"x": [[1, 2], [3]]}, 400, "different lengths"),
            (good | {"x": [[1, "2"]]}, 400, "cannot hold a JSON string"),
            (good | {"x": [[1, 1e39]]}, 400, "cannot hold 1e+39"),
            (good | {"x": [[1, 2, 3]]}, 400, "f32[1,3]"),
            (good | {"x": [[3e38, 3e38]]}, 400, "finite"),
            (good | {"label": [0.5]}, 400, "cannot hold 0.5"),
            (good | {"label": [2**63]}, 400, "cannot hold"),
            (good | {"label": [7]}, 400, "not a class"),
            (good | {"label": [0, 1]}, 400, "i64[2]"),
            (b'{"x": ' + b"[" * 40000 + b"]" * 40000 + b"}", 400, "nested too deeply"),
            (b"[" * 100000, 400, "nested too deeply"),
            (good | {"x": [{}]}, 400, "only the body itself"),
            (b" " * 100001, 413, "at most 100000 bytes"),
        ]:
            answer = service.request("POST", "/train", body)
            assert (answer[0], words in answer[1]["error"]) == (status, True), answer
        assert service.request("POST", "/train", good, **{"Content-Type": "text/plain"})[0] == 415
        assert service.request("POST", "/train", good, Origin="null")[0] == 403
        for host in ["rebound.example", "127.0.0.1.example:80", ""]:
            assert service.request("POST", "/train", good, Host=host)[0] == 403
        for host in ["localhost:80", "[::1]", "[::1]:80"]:
            assert service.request("GET", "/metrics", Host=host)[0] == 200
        for span in ["bytes=9999-", "bytes=0-1"]:
            assert service.request("POST", "/train", good, Range=span)[0] == 416
        assert service.request("GET", "/train")[0] == 404
        assert service.metrics()["steps"] == 1
        assert scores(service) == before

    def test_takes_one_request_from_a_connection(self, start):
        service = start()
        request = b"GET /metrics HTTP/1.1\r\nHost: localhost\r\n\r\n"
        oversized = b"GET /metrics HTTP/1.1\r\nCookie: " + b"a" * 9000 + b"\r\n"
        for first, status in [(request, b"200"), (oversized, b"400")]:
            with socket.create_connection(("127.0.0.1", service.port), timeout=120) as connection:
                connection.sendall(first)
                with connection.makefile("rb") as replies:
                    assert replies.readline().split()[1] == status
                    with contextlib.suppress(ConnectionError):
                        connection.sendall(request)
                        assert b"HTTP/1.1" not in replies.read()

    def test_outlives_outliers(self, start):
        service = start()
        for step in range(300):
            service.post("/train", batch(step))
            if step in (20, 21, 22):
                service.post("/train", {"x": [[1e30, 1e30]], "label": [step % 2]})
        assert np.mean(np.argmax(scores(service), 1) == HELD_OUT["label"]) > 0.9
        status, reply = service.request("POST", "/predict", {"x": [[3e38, 3e38]]})
        assert (status, reply) == (400, {"error": 'output "scores" is not finite'})

    def test_falls_back_to_the_previous_checkpoint(self, start, checkpoint):
        service = start("--checkpoint-every=1")
        service.post("/train", batch(0))
        before = scores(service)
        service.post("/train", batch(1))
        for damage in [checkpoint.read_bytes()[:20], b""]:
            assert service.stop(signal.SIGTERM) == 0
            checkpoint.write_bytes(damage)
            service = start()
            assert (service.metrics()["steps"], scores(service)) == (1, before)
            assert checkpoint.with_suffix(".safetensors.damaged").read_bytes() == damage

    def test_saves_through_a_link(self, start, checkpoint, tmp_path):
        (tmp_path / "link").symlink_to(checkpoint)
        service = start(checkpoint=tmp_path / "link")
        service.post("/train", batch(0))
        assert service.stop(signal.SIGTERM) == 0
        assert start().metrics()["steps"] == 1

    def test_serves_any_programs_inputs(self, start, tmp_path):
        values = {"BOOL": [True], "UINT8": 255, "BFLOAT16": [[-1.5]], "FLOAT16": [0.25, 2]}
        block = "".join(f'inputs {{ name: "{n}" dtype: {n} any_rank: true }} ' for n in values)
        block += f"outputs: {json.dumps(list(values))}"
        blocks = [f'blocks {{ name: "{n}" {block} }}' for n in ["train", "evaluate", "predict"]]
        (tmp_path / "echo.pbtxt").write_text(f"version: 1 opset: 21 {' '.join(blocks)}")
        service = start(model=tmp_path / "echo.pbtxt")
        assert service.post("/predict", values) == {"outputs": values}
        first = service.request("GET", "/signature")[1]["train"]["inputs"][0]
        assert first == {"name": "BOOL", "dtype": "bool", "shape": None}

    def test_says_why_it_cannot_start(self, start, program, model, checkpoint, tmp_path):
        def failure(*arguments):
            command = [program, "--port=0", *arguments]
            result = subprocess.run(
                command, env=BARE, capture_output=True, text=True, timeout=120, check=False
            )
            return result.returncode, result.stderr

        port = start().port
        damaged = tmp_path / "damaged.safetensors"
        contents = checkpoint.read_bytes()[:-1] + b"\x55"
        damaged.write_bytes(contents)
        other = tmp_path / "other.safetensors"
        (tmp_path / "link").symlink_to(checkpoint)
        (tmp_path / "loop").symlink_to("loop")
        shutil.copy(checkpoint, tmp_path / "gone.previous")
        for arguments, status, words in [
            ([model, tmp_path / "link"], 1, "another process"),
            ([model, tmp_path / "loop"], 1, "symbolic links"),
            ([model, tmp_path / "gone"], 1, "gone is missing"),
            ([model, checkpoint], 1, "another process"),
            ([model, damaged], 1, "damaged.safetensors"),
            ([model, tmp_path / "absent/state"], 1, "absent/state"),
            ([toolchain.ROOT / "examples/accumulator.pbtxt", other], 1, '"train"'),
            ([model, other, f"--port={port}"], 1, "cannot listen"),
            ([model, other, "--port=x"], 2, "--port takes a number"),
            ([model], 2, "usage"),
        ]:
            answer = failure(*arguments)
            assert (answer[0], words in answer[1]) == (status, True), answer
        assert damaged.read_bytes() == contents
