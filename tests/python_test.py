"""The Python package, as a user meets it."""

import ast
import gc
import os
import re
import subprocess
import sys
import threading
import types
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import pytest

import plait
from tests.onnx_graphs import model_of, one_op

DTYPES = [
    *map(np.dtype, ["bool", "float16", "float32", "float64"]),
    *(np.dtype(f"{kind}int{bits}") for kind in ("", "u") for bits in (8, 16, 32, 64)),
    *map(np.dtype, ["complex64", "complex128"]),
]
ML_DTYPES = [
    *("bfloat16", "float4_e2m1fn", "int4", "uint4", "int2", "uint2"),
    *(f"float8_{form}" for form in ("e4m3fn", "e4m3fnuz", "e5m2", "e5m2fnuz", "e8m0fnu")),
]
DTYPES += [np.dtype(getattr(ml_dtypes, name)) for name in ML_DTYPES]

ACCUMULATOR = """
version: 1 opset: 21
state { name: "total" dtype: FLOAT32 shape: [2] }
state { name: "rate" dtype: FLOAT32 floats: [1] }
constants { name: "axes" dtype: INT64 shape: [1] ints: [0] }
blocks {
  inputs { name: "x" dtype: FLOAT32 shape: [-1, 2] }
  ops { type: "Neg" inputs: "total" outputs: "before" }
  ops { type: "Relu" inputs: "x" outputs: "positive" }
  ops {
    type: "ReduceSum" inputs: ["positive", "axes"] outputs: "sum"
    attrs { key: "keepdims" value { i: 0 } }
  }
  ops { type: "Add" inputs: ["total", "sum"] outputs: "total" }
  outputs: ["total", "before"]
}
blocks {
  name: "scale"
  inputs { name: "z" dtype: FLOAT32 shape: [2] }
  ops { type: "Mul" inputs: ["z", "rate"] outputs: "scaled" }
  outputs: "scaled"
}
"""
X = np.array([[1, -2], [3, 4]], np.float32)


def program(op, *inputs, dtype="float32", **kind):
    """`y = op(*inputs)`, for inputs of any shape."""
    b = plait.Builder(opset=21)
    b.output(b.op(op, *(b.input(name, dtype, **kind) for name in inputs), out="y"))
    return b.build()


def echo(value, dtype="float32"):
    return plait.Session(program("Identity", "x", dtype=dtype)).run({"x": value})["y"]


def assert_same(actual, expected):
    assert type(actual) is np.ndarray
    np.testing.assert_array_equal(actual, expected, strict=True)


def raises(message):
    return pytest.raises(plait.Error, match=re.escape(message))


def python(code, *arguments):
    command = [sys.executable, "-c", code, *arguments]
    return subprocess.run(command, capture_output=True, text=True, timeout=600, check=False)


class OnlyDLPack:
    def __init__(self, array):
        self.__dlpack__ = array.__dlpack__
        self.__dlpack_device__ = array.__dlpack_device__


@pytest.fixture
def session():
    return plait.Session(plait.Program.from_text(ACCUMULATOR))


class TestLoading:
    @pytest.mark.parametrize("path_type", [str, Path])
    @pytest.mark.parametrize("name", ["a b.pb", "modèle.pbtxt", "not utf-8 \udcff.pb"])
    def test_a_saved_program_runs_from_its_path(self, tmp_path, path_type, name):
        path = path_type(tmp_path / name)
        plait.Program.from_text(ACCUMULATOR).save(path)
        for model in (path, plait.Program.load(path)):
            assert plait.Session(model).run({"x": X})["total"].tolist() == [4, 4]

    def test_a_program_is_parsed_from_memory(self, tmp_path):
        plait.Program.from_text(ACCUMULATOR).save(tmp_path / "a.pb")
        parsed = plait.Program.from_proto((tmp_path / "a.pb").read_bytes())
        assert plait.Session(parsed).run({"x": X})["total"].tolist() == [4, 4]

        model, feeds = one_op("Neg", [X])
        for message in model, model.SerializeToString(), bytearray(model.SerializeToString()):
            assert_same(plait.Session(plait.Program.from_onnx(message)).run(feeds)["y0"], -X)
        with raises("message: expected bytes or a protobuf message, got str"):
            plait.Program.from_onnx("model.onnx")

    def test_external_data_is_read_only_from_a_folder_that_is_given(self, tmp_path):
        model = model_of([onnx.helper.make_node("Neg", ["w"], ["y"])], {}, ["y"], 21, {"w": X})
        onnx.save(model, tmp_path / "m.onnx", save_as_external_data=True, size_threshold=0)
        contents = (tmp_path / "m.onnx").read_bytes()
        assert_same(plait.Session(plait.Program.from_onnx(contents, tmp_path)).run({})["y"], -X)
        with raises("in another file"):
            plait.Program.from_onnx(contents)

    def test_names_are_in_declared_order(self, session):
        assert plait.Session(program("Sub", "b", "a")).input_names == ["b", "a"]
        assert session.output_names == list(session.run({"x": X})) == ["total", "before"]
        assert session.entry_names == ["scale"]

    @pytest.mark.parametrize("kernels", ["tuned", "portable", "reference"])
    def test_options(self, kernels):
        session = plait.Session(program("Neg", "x"), device="cpu", threads=1, kernels=kernels)
        assert session.threads == 1
        assert_same(session.run({"x": X})["y"], -X)

    def test_the_seed_decides_random_values(self):
        def draw(seed):
            session = plait.Session(program("RandomUniformLike", "x"), seed=seed)
            return session.run({"x": X})["y"].tolist()

        assert draw(2**64 - 1) == draw(2**64 - 1) != draw(0)

    @pytest.mark.parametrize(
        ("options", "message"),
        [
            ({"model": None}, "model: expected a path, got NoneType"),
            ({"model": b"\x08\x07"}, "model: expected a path, got bytes"),
            ({"model": "a\0.pb"}, "null byte"),
            ({"model": "absent.onnx"}, "absent.onnx"),
            ({"model": "absent\udcff.onnx"}, "absent\\xff.onnx"),
            ({"device": "abacus"}, "abacus"),
            ({"device": 0}, "device: expected a str, got int"),
            ({"kernels": "fast"}, "fast"),
            ({"threads": "2"}, "threads: expected an int, got str"),
            ({"threads": -1}, "threads: expected a number from 0"),
            ({"threads": 2**32}, "threads: expected a number from 0"),
            ({"seed": 2**64}, "seed: expected a number from 0"),
        ],
    )
    def test_bad_arguments(self, options, message):
        with raises(message):
            plait.Session(**{"model": program("Neg", "x")} | options)

    def test_bad_programs(self, tmp_path):
        with raises("nonsense"):
            plait.Program.from_text("version: 1 nonsense: 2")
        with raises("text: expected a str, got bytes"):
            plait.Program.from_text(ACCUMULATOR.encode())
        with raises("Frobnicate"):
            plait.Session(program("Frobnicate", "x"))
        with raises("model.xyz"):
            program("Neg", "x").save(tmp_path / "model.xyz")


class TestInputs:
    @pytest.mark.parametrize("dtype", DTYPES, ids=str)
    def test_every_dtype(self, dtype):
        x = np.array([[0, 1, 100], [7, 0, 3]]).astype(dtype)
        assert_same(echo(x, dtype), x)
        assert_same(echo(x.T, dtype), x.T)
        assert_same(echo(x[0, 1], dtype), np.array(x[0, 1]))
        assert_same(echo(True, dtype), np.ones((), dtype))
        if dtype.name not in ML_DTYPES:  # NumPy cannot export them.
            assert_same(echo(OnlyDLPack(x[:, ::2]), dtype), x[:, ::2])

    def test_long_long_is_int64(self):
        assert echo(np.array([-5], np.longlong), "int64").tolist() == [-5]

    @pytest.mark.parametrize(
        "view",
        [
            pytest.param(np.asfortranarray, id="column-major"),
            pytest.param(lambda x: x[::-1, 1::2, ::-3], id="reversed"),
            pytest.param(lambda x: np.broadcast_to(x[0, 0], (5, 4)), id="broadcast"),
            pytest.param(lambda x: x.astype(">f4")[:, ::2], id="big-endian"),
            pytest.param(lambda x: np.frombuffer(x.tobytes(), x.dtype), id="read-only"),
            pytest.param(
                lambda x: np.frombuffer(b"." + x.tobytes(), x.dtype, offset=1), id="unaligned"
            ),
            pytest.param(
                lambda x: np.rec.fromarrays([x, x.astype("i1")], names="a,b")["a"], id="field"
            ),
            pytest.param(lambda x: x[:, :0], id="empty"),
            pytest.param(lambda x: x[1, 2, 3, ...], id="rank 0"),
            pytest.param(lambda x: x.reshape(1, 2, 1, 3, 1, 2, 2).T, id="rank 7"),
        ],
    )
    def test_any_layout(self, view):
        x = view(np.arange(24, dtype=np.float32).reshape(2, 3, 4))
        before = x.copy()
        y = plait.Session(program("Neg", "x")).run({"x": x})["y"]
        assert_same(y, np.array(-before, np.float32))
        np.testing.assert_array_equal(x, before)

    def test_a_complex_field_may_have_strides_of_half_an_element(self):
        z = (X + 1j * X.T).astype(np.complex64)
        assert_same(echo(np.rec.fromarrays([X, z], names="a,b")["b"], z.dtype), z)
        assert_same(echo(z.astype(">c16"), np.complex128), z.astype(np.complex128))

    def test_any_mapping_in_any_order(self):
        feeds = types.MappingProxyType({"b": 1.0, "a": 5.0})
        assert plait.Session(program("Sub", "a", "b")).run(feeds)["y"] == 4

    def test_no_reference_is_kept(self, session):
        x = X.copy()
        watched = weakref.ref(x)
        session.run({"x": x})
        session.run({"x": OnlyDLPack(x)})
        with pytest.raises(plait.Error):
            session.run({"x": x.ravel()})
        del x
        gc.collect()
        assert watched() is None

    @pytest.mark.parametrize(
        ("arguments", "message"),
        [
            ([None], "feeds: expected a dict"),
            ([[X]], "feeds: expected a dict"),
            ([{}], '"x"'),
            ([{"w": X}], '"w"'),
            ([{"x": X, "extra": X}], '"extra"'),
            ([{0: X}], "a key of feeds: expected a str, got int"),
            ([{"x": X.tolist()}], 'input "x": expected a NumPy array'),
            ([{"x": None}], "got NoneType"),
            ([{"x": X.astype(np.float64)}], "f64[2,2]"),
            ([{"x": X.ravel()}], "f32[4]"),
            ([{"x": X.astype(np.complex64)}], "c64[2,2]"),
            ([{"x": X.astype("datetime64[s]")}], "dtype datetime64[s]"),
            ([{"x": X.astype(ml_dtypes.float8_e3m4)}], "dtype float8_e3m4"),
            ([{"x": X.astype(object)}], "expected a str, got float"),
            ([{"x": OnlyDLPack(X.astype(">f4"))}], "cannot be exported"),
            ([{"x": np.zeros((1,) * 33, np.float32)}], 'input "x"'),
            ([{"x": X}, "sum"], "fetch: expected a list of str, got str"),
            ([{"x": X}, [3]], "fetch: expected a str, got int"),
            ([{"x": X}, ["nothing"]], "nothing"),
            ([{"x": X}, None, 3], "entry: expected a str, got int"),
            ([{"x": X}, None, "nowhere"], "nowhere"),
        ],
    )
    def test_a_bad_call_is_refused_and_changes_nothing(self, session, arguments, message):
        with raises(message):
            session.run(*arguments)
        assert session.run({"x": X})["total"].tolist() == [4, 4]

    @pytest.mark.parametrize(
        ("number", "dtype"),
        [(1.5, "int64"), (300, "int8"), (-1, "uint8"), (2, "bool"), (8, "int4"), (1j, "float32")],
    )
    def test_a_number_must_fit(self, number, dtype):
        with raises('input "x"'):
            echo(number, dtype)

    @pytest.mark.full
    def test_torch_tensors(self):
        import torch

        x = torch.arange(6.0).reshape(2, 3).T
        assert_same(echo(x), x.numpy())
        assert_same(echo(x.clone().requires_grad_()), x.numpy())
        assert_same(echo(x.bfloat16(), "bfloat16"), x.numpy().astype(ml_dtypes.bfloat16))
        for name in filter(lambda name: "float8" in name, ML_DTYPES):
            narrow = (x + 1).to(getattr(torch, name))
            assert_same(echo(narrow, name), narrow.float().numpy().astype(name))
        z = torch.complex(x, x + 1)
        assert_same(echo(z.conj(), "complex64"), z.numpy().conj())
        assert_same(echo(z.conj().imag), -z.numpy().imag)
        with raises('input "x"'):
            echo(x.to("meta"))


class TestStrings:
    WORDS = (("", "naïve"), ("a\0b", "語" * 40))

    @pytest.mark.parametrize("dtype", [object, "U", ">U40", np.dtypes.StringDType()], ids=str)
    def test_any_kind_of_array(self, dtype):
        assert_same(echo(np.array(self.WORDS, dtype).T, str), np.array(self.WORDS, object).T)

    def test_bytes_are_utf_8(self):
        encoded = [word.encode() for word in self.WORDS[1]]
        for dtype in "S", object:
            assert_same(echo(np.array(encoded, dtype), str), np.array(self.WORDS[1], object))

    def test_a_lone_string_is_a_scalar(self):
        for word in "é\0", "é\0".encode():
            assert_same(echo(word, str), np.array("é\0", object))

    def test_none_at_all(self):
        assert_same(echo(np.empty((2, 0), object), str), np.empty((2, 0), object))

    def test_bytes_that_are_not_utf_8_survive(self):
        once = echo(np.array([b"\xff."], object), str)
        assert echo(once, str)[0].encode(errors="surrogateescape") == b"\xff."

    @pytest.mark.parametrize(
        ("value", "message"),
        [
            (np.array(["a", None]), "expected a str, got NoneType"),
            (np.array([None], np.dtypes.StringDType(na_object=None)), "got NoneType"),
            (np.array(["\ud800"], object), "surrogates not allowed"),
            (3, "expected a str, got int"),
        ],
    )
    def test_anything_else_is_refused(self, value, message):
        with raises(message):
            echo(value, str)


class TestSequencesAndOptionals:
    def test_a_sequence_is_a_list(self):
        session = plait.Session(program("Identity", "x", sequence=True))
        for given in [], [X, X.T[::-1], X.astype(">f4"), np.float32(3)], (X,):
            items = session.run({"x": given})["y"]
            assert type(items) is list
            for item, expected in zip(items, given, strict=True):
                assert_same(item, np.array(expected, np.float32))
                assert not np.shares_memory(item, X)

    def test_items_that_are_one_value_get_an_array_each(self):
        b = plait.Builder(opset=21)
        twice = b.op("SequenceConstruct", *[b.op("Neg", b.input("x"))] * 2, X, out="y")
        b.output(twice)
        session = plait.Session(b.build())
        first, second, constant = session.run({"x": X})["y"]
        first[:] = constant[:] = 0
        assert_same(second, -X)
        assert_same(session.run({"x": X})["y"][2], X)

    @pytest.mark.parametrize(
        ("value", "message"),
        [
            (X, "expected a list of arrays, got numpy.ndarray"),
            (None, "got NoneType"),
            ([X, [X]], "item 1: expected a NumPy array"),
            ([X, X.astype(np.int64)], "i64[2,2]"),
        ],
    )
    def test_a_bad_sequence_is_refused(self, value, message):
        with raises(message):
            plait.Session(program("Identity", "x", sequence=True)).run({"x": value})

    def test_an_absent_optional_is_none_or_left_out(self):
        session = plait.Session(program("Identity", "x", optional=True))
        assert session.run({"x": None}) == session.run({}) == {"y": None}
        assert_same(session.run({"x": X})["y"], X)
        with raises('"misspelt"'):
            session.run({"misspelt": X})


class TestResults:
    def test_fetch_and_entry(self, session):
        fetched = session.run({"x": X}, fetch=["sum", "positive"])
        assert list(fetched) == ["sum", "positive"]
        assert_same(fetched["positive"], np.maximum(X, 0))
        assert_same(session.run({"z": X[0]}, entry="scale")["scaled"], X[0])

    def test_they_are_the_callers(self, session):
        first = session.run({"x": X})["total"]
        second = session.run({"x": X})["total"]
        second += 100
        assert first.tolist() == [4, 4]
        assert session.state["total"].tolist() == [8, 8]
        assert not np.shares_memory(echo(X), X)

    def test_they_are_not_copies_and_outlive_the_session(self):
        session = plait.Session(program("Neg", "x"))
        x = np.arange(1 << 22, dtype=np.float32)
        y = session.run({"x": x})["y"]
        watched = weakref.ref(session)
        del session
        assert watched() is None
        assert not y.flags.owndata
        assert_same(y, -x)


class TestState:
    def test_it_is_kept_between_runs_and_apart_between_sessions(self):
        model = plait.Program.from_text(ACCUMULATOR)
        used, unused = plait.Session(model), plait.Session(model)
        used.run({"x": X})
        assert used.run({"x": X})["before"].tolist() == [-4, -4]
        assert {name: value.tolist() for name, value in dict(unused.state).items()} == {
            "total": [0, 0],
            "rate": 1,
        }

    def test_it_lists_its_names(self, session):
        assert list(session.state) == ["total", "rate"]
        assert len(session.state) == 2
        assert "rate" in session.state
        assert "x" not in session.state

    def test_values_are_copied_both_ways(self, session):
        value = X.copy()
        session.state["total"] = value[:, 0]
        value[:] = 0
        session.state["total"][:] = 0
        assert session.run({"x": X})["total"].tolist() == [5, 7]

    def test_a_number_takes_the_variables_dtype(self, session):
        session.state["rate"] = 0.5
        assert_same(session.run({"z": X[0]}, entry="scale")["scaled"], X[0] / 2)

    def test_it_keeps_the_session_alive(self):
        state = plait.Session(plait.Program.from_text(ACCUMULATOR)).state
        gc.collect()
        assert state["rate"] == 1

    def test_bad_uses(self, session):
        with raises("absent"):
            session.state["absent"]
        with raises("expected a str"):
            session.state[0]
        for name, value in [("absent", X), ("total", X), ("total", X[0].astype(int)), ("rate", "")]:
            with raises(name):
                session.state[name] = value


def other_threads_run_during(call):
    """Whether `call` ever gives up the GIL. Nothing else here does, with switching turned off."""
    gate, observed = threading.Lock(), []

    def observe():
        with gate:
            observed.append(True)

    observer = threading.Thread(target=observe)
    interval = sys.getswitchinterval()
    sys.setswitchinterval(3600)
    try:
        with gate:
            observer.start()
        for _ in range(10_000):
            call()
            if observed:
                return True
        return False
    finally:
        sys.setswitchinterval(interval)
        observer.join()


class TestThreads:
    def test_the_observer_stays_out_of_a_call_that_holds_the_gil(self):
        assert not other_threads_run_during(lambda: sum(range(1000)))

    def test_running_releases_the_gil(self):
        session = plait.Session(program("MatMul", "a", "b"), threads=1)
        feeds = dict.fromkeys("ab", np.ones((512, 512), np.float32))
        assert other_threads_run_during(lambda: session.run(feeds))

    def test_loading_releases_the_gil(self, tmp_path):
        path = str(tmp_path / "wide.pbtxt")
        program("Sum", *(f"x{i}" for i in range(500))).save(path)
        assert other_threads_run_during(lambda: plait.Program.load(path))
        assert other_threads_run_during(lambda: plait.Session(path))

    def test_threads_share_a_session(self, session):
        with ThreadPoolExecutor(4) as pool:
            totals = pool.map(lambda _: session.run({"x": X})["total"][0], range(400))
        assert sorted(totals) == list(range(4, 1604, 4))

    def test_the_process_can_exit_while_a_daemon_thread_runs(self):
        code = """if True:
            import sys, threading, numpy, plait
            session = plait.Session(plait.Program.from_text(sys.argv[1]))
            feeds, running = {"x": numpy.ones((1000, 2), "f4")}, threading.Event()
            def serve():
                while session.run(feeds):
                    running.set()
            threading.Thread(target=serve, daemon=True).start()
            running.wait()
        """
        result = python(code, ACCUMULATOR)
        assert (result.returncode, result.stderr) == (0, "")


class TestPackage:
    @pytest.mark.parametrize(
        "order",
        [
            "plait onnx onnxruntime",
            "onnx plait onnxruntime",
            "onnxruntime onnx plait",
            *(
                pytest.param(order, marks=pytest.mark.full)
                for order in (
                    "plait torch onnx onnxruntime openvino",
                    "torch plait onnxruntime onnx",
                    "openvino onnxruntime onnx torch plait",
                )
            ),
        ],
    )
    def test_it_works_beside_other_libraries(self, order, tmp_path):
        # Both Plait and ONNX Runtime carry protobuf, Abseil and RE2, and all carry a C++ runtime.
        nodes = [
            onnx.helper.make_node("MatMul", ["x", "x"], ["y"]),
            onnx.helper.make_node("RegexFullMatch", ["s"], ["found"], pattern="a+"),
        ]
        feeds = {"x": np.ones((200, 200), np.float32), "s": np.array(["aa", "b"], object)}
        onnx.save(model_of(nodes, feeds, ["y", "found"]), tmp_path / "model.onnx")
        code = """if True:
            import importlib, sys, numpy as np
            path, *order = sys.argv[1:]
            feeds = {"x": np.ones((200, 200), "f4"), "s": np.array(["aa", "b"], object)}
            def right(y, found=(True, False)):
                assert (np.asarray(y) == 200).all() and list(found) == [True, False]
            uses = {
                "plait": lambda m: right(*m.Session(path).run(feeds).values()),
                "onnxruntime": lambda m: right(*m.InferenceSession(path).run(None, feeds)),
                "onnx": lambda m: m.shape_inference.infer_shapes(m.load(path), strict_mode=True),
                "torch": lambda m: right(m.ones(200, 200) @ m.ones(200, 200)),
                "openvino": lambda m: m.Core().get_versions("CPU"),
            }
            for name in order * 2:
                uses[name](importlib.import_module(name))
        """
        result = python(code, tmp_path / "model.onnx", *order.split())
        assert result.returncode == 0, result.stderr

    def test_the_stub_declares_what_the_extension_has(self):
        def parameters(function):
            names = [each.arg for each in function.args.posonlyargs + function.args.args]
            return names, [ast.literal_eval(default) for default in function.args.defaults]

        def compare(declarations, owner):
            declared = {
                each.name: each
                for each in declarations
                if isinstance(each, ast.ClassDef | ast.FunctionDef)
                and not re.match("_[A-Z]", each.name)
            }
            assert {name for name in vars(owner) if name[0] != "_"} <= declared.keys()
            for name, declaration in declared.items():
                actual = getattr(owner, name)
                if isinstance(declaration, ast.ClassDef):
                    compare(declaration.body, actual)
                elif "property" in map(ast.unparse, declaration.decorator_list):
                    assert isinstance(actual, property)
                else:
                    # nanobind begins a docstring with the signature.
                    (function,) = ast.parse(f"def {actual.__doc__.splitlines()[0]}: ...").body
                    assert parameters(function) == parameters(declaration), name

        stub = Path(plait.__file__).with_name("_plait.pyi").read_text()
        compare(ast.parse(stub).body, plait._plait)

    def test_it_loads_nothing_from_the_toolchain(self):
        libraries = subprocess.check_output(["ldd", plait._plait.__file__], text=True)
        assert "libtbb-plait" in libraries
        assert "not found" not in libraries
        assert os.environ["PLAIT_LIBRARIES"] not in libraries

    @pytest.mark.parametrize("arguments", [["devices"], ["run", "absent é.onnx"], ["--nonsense"]])
    def test_its_command_is_the_cli(self, arguments):
        def outcome(*program):
            result = subprocess.run([*program, *arguments], capture_output=True, check=False)
            return result.returncode, result.stdout, result.stderr

        assert outcome(sys.executable, "-m", "plait") == outcome(os.environ["PLAIT_CLI"])


def test_a_late_run_changes_no_state():
    session = plait.Session(plait.Program.from_text(ACCUMULATOR))
    with raises("deadline"):
        session.run({"x": X}, timeout=0)
    assert session.state.version == 0
    for timeout in 1000, np.float32(1000), 1e300, float("inf"):
        session.run({"x": X}, timeout=timeout)
    assert_same(session.state["total"], np.float32([16, 16]))
    for timeout in -1, float("nan"), "1", 1j:
        with raises("timeout: "):
            session.run({"x": X}, timeout=timeout)


def test_state_is_updated_whole_or_not_at_all():
    session = plait.Session(plait.Program.from_text(ACCUMULATOR))
    session.state.update({"total": X[1], "rate": 0.5})
    with raises('"total"'):
        session.state.update({"rate": 2, "total": X})
    np.testing.assert_equal(session.state.snapshot(), {"total": [3, 4], "rate": 0.5})
    assert session.state.version == 1


def test_checkpoint_keeps_state_and_metadata(tmp_path):
    session, path = plait.Session(plait.Program.from_text(ACCUMULATOR)), tmp_path / "step"
    session.run({"x": X})
    session.save_state(path, {"époque": "3"})
    session.run({"x": X})
    assert session.load_state(path) == {"époque": "3"}
    assert_same(session.state["total"], np.float32([4, 4]))
    with raises("metadata: expected"):
        session.save_state(path, {"epoch": 3})
    path.write_bytes(path.read_bytes()[:-1])
    with raises(str(path)):
        session.load_state(path)


def test_memory_is_capped_and_released():
    session = plait.Session(program("Neg", "x"), memory_cap=1 << 20)
    with raises("memory"):
        session.run({"x": np.zeros(1 << 20, np.float32)})
    session.release_memory(plans=True)
    assert_same(session.run({"x": X})["y"], -X)
