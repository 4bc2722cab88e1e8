"""The `plait` command, as a user meets it. PLAIT_CLI names the binary."""

import json
import os
import resource
import signal
import subprocess
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import onnx.parser
import pytest

EXAMPLES = Path(__file__).parents[1] / "examples"
DIGITS = EXAMPLES / "digits.pbtxt"
PICTURE = f"image={EXAMPLES / 'pi.npy'}"
ACCUMULATOR = EXAMPLES / "accumulator.pbtxt"
ROWS = f"x={EXAMPLES / 'rows.npy'}"
X = 'inputs { name: "x" dtype: FLOAT32 shape: [-1, 2] }'
LOOKUP = """
    inputs { name: "ids" dtype: INT64 shape: [-1, -1] }
    inputs { name: "attention_mask" dtype: INT64 shape: [-1] }
    ops { name: "lookup" type: "Gather" inputs: ["table", "ids"] outputs: "y" location: "m.py:7" }
    outputs: ["attention_mask", "y"]
"""
TABLE = 'constants { name: "table" dtype: FLOAT32 shape: [1] floats: [5] }'


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def plait(*args, status=0, **options):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options}
    command = [os.environ["PLAIT_CLI"], *map(str, args)]
    result = subprocess.run(command, encoding="utf-8", timeout=120, check=False, **options)
    assert result.returncode == status, result.stderr
    return result


def assert_run_fails(model, *args, saying):
    result = plait("run", model, *args, "--output-dir", "out", status=1)
    for part in [str(model), *saying]:
        assert part in result.stderr
    assert not result.stdout
    assert not Path("out").exists()


def program(block, top=""):
    Path("m.pbtxt").write_text(f"version: 1 opset: 21 {top} blocks {{ {block} }}", encoding="utf-8")
    return "m.pbtxt"


def quoted(name):
    return '"' + "".join(f"\\{byte:03o}" for byte in name.encode()) + '"'


def identity(names, dtype="FLOAT32"):
    """A program whose outputs are its inputs."""
    return program(
        " ".join(
            f"inputs {{ name: {name} dtype: {dtype} any_rank: true }} outputs: {name}"
            for name in map(quoted, names)
        )
    )


def feed(name, array):
    np.save(f"{name}.npy", array)
    return "--input", f"{name}={name}.npy"


def onnx_model(graph, initializers=(), **options):
    header = '<ir_version: 10, opset_import: ["": 21, "com.example": 1]>'
    model = onnx.parser.parse_model(header + graph)
    model.graph.initializer.extend(initializers)
    onnx.save(model, "m.onnx", **options)
    return "m.onnx"


def linear_model(**options):
    """Returns a model with weights too large to save inline, and those weights."""
    weights = np.random.default_rng(0).standard_normal((2, 300), dtype=np.float32)
    graph = "g (float[n, 2] x) => (float[n, 300] y) { y = MatMul(x, w) }"
    return onnx_model(graph, [onnx.numpy_helper.from_array(weights, "w")], **options), weights


def assert_computes_product(model, weights):
    plait("run", model, "--input", ROWS, "--output-dir", "out")
    expected = np.load(EXAMPLES / "rows.npy") @ weights
    np.testing.assert_allclose(np.load("out/y.npy"), expected, atol=1e-5)


class TestRun:
    @pytest.mark.parametrize("kernels", ["tuned", "portable", "reference"])
    def test_reads_the_digits(self, kernels):
        result = plait("run", DIGITS, "--input", PICTURE, "--kernels", kernels, "--threads", 2)
        assert result.stdout.startswith("digits: i64[5] = [3, 1, 4, 1, 5]\nconfidence: f32[5] = [")
        assert not result.stderr

    def test_keeps_state_between_steps(self):
        result = plait("run", "--input", ROWS, ACCUMULATOR, "--steps", 2, "--output-dir", "a/b")
        assert result.stdout == "before: f32[2] = [-4, -4]\ntotal: f32[2] = [8, 8]\n"
        assert sorted(os.listdir("a/b")) == ["before.npy", "total.npy"]
        assert np.load("a/b/total.npy").tolist() == [8, 8]

    def test_fetches_an_intermediate_value(self):
        result = plait("run", ACCUMULATOR, "--input", ROWS, "--fetch", "t", "--fetch", "x")
        assert result.stdout == "t: f32[2] = [4, 4]\nx: f32[2,2] = [[1, -2], [3, 4]]\n"

    def test_chooses_an_entry(self):
        model = program(f'{X} outputs: "x" }} blocks {{ name: "peek" outputs: "table"', TABLE)
        assert plait("run", model, "--entry", "peek").stdout == "table: f32[1] = [5]\n"
        assert_run_fails(model, "--entry", "poke", saying=["poke", "peek"])

    def test_seeds_random_ops(self):
        shape = 'attrs { key: "shape" value { ints: [4] } }'
        model = program(f'ops {{ type: "RandomUniform" outputs: "y" {shape} }} outputs: "y"')
        first, again, other = (plait("run", model, "--seed", seed).stdout for seed in (1, 1, 2))
        assert first == again != other

    def test_summarises_a_large_output(self):
        values = np.append(np.arange(101), np.nan).astype(np.float32)
        assert plait("run", identity(["x"]), *feed("x", values)).stdout == (
            "x: f32[102] = 0, 1, 2, 3, 4, 5, ...\n  min 0, max 100, mean 50, apart from 1 NaN\n"
        )

    def test_an_input_overrides_the_folder(self):
        np.save("a.npy", np.float32(1))
        np.save("b.npy", np.float32(2))
        result = plait("run", identity(["a", "b"]), "--input-dir", ".", "--input", "b=a.npy")
        assert result.stdout == "a: f32[] = 1\nb: f32[] = 1\n"

    @pytest.mark.parametrize(
        "dtype",
        ["bool", "float16", "bfloat16", "float32", "float64"]
        + [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)],
    )
    def test_exchanges_every_dtype_with_numpy(self, dtype):
        array = np.arange(6).reshape(2, 3).astype(getattr(ml_dtypes, dtype, dtype))
        plait("run", identity(["x"], dtype.upper()), *feed("x", array), "--output-dir", "out")
        result = np.load("out/x.npy")
        assert result.dtype == ("V2" if dtype == "bfloat16" else dtype)
        assert (result.shape, result.tobytes()) == (array.shape, array.tobytes())

    @pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
    def test_reads_big_endian_fortran_arrays(self, version):
        array = np.asfortranarray(np.arange(24, dtype=">f4").reshape(2, 3, 4))
        with Path("x.npy").open("wb") as file:
            np.lib.format.write_array(file, array, version)
        plait("run", identity(["x"]), "--input", "x=x.npy", "--output-dir", "out")
        np.testing.assert_array_equal(np.load("out/x.npy"), array)

    def test_follows_a_link_to_external_data(self):
        model, weights = linear_model(save_as_external_data=True, location="m.data")
        Path("m.data").rename("blob")
        assert_run_fails(model, "--input", ROWS, saying=['"w"', "m.data", "No such file"])
        Path("m.data").symlink_to("blob")
        assert_computes_product(model, weights)


class TestNames:
    def test_each_name_has_its_own_file_in_both_directions(self):
        names = ["../x", "a/b", "a%2Fb", "..", "a", "a=b", "onnx::Add_0", "größe", "\x1b[2J\n\x9b"]
        names += ["é" * 300 + "1", "é" * 300 + "2"]
        model = identity(names)
        args = []
        for i, name in enumerate(names):
            np.save(f"{i}.npy", np.float32(i))
            args += ["--input", f"{name}={i}.npy"]
        first = plait("run", model, *args, "--output-dir", "deep/out")
        assert os.listdir("deep") == ["out"]
        files = {path.name: int(np.load(path)) for path in Path("deep/out").iterdir()}
        assert sorted(files.values()) == list(range(len(names)))
        assert {"a%2Fb.npy", "%2E.%2Fx.npy", "onnx::Add_0.npy", "größe.npy"} < files.keys()
        assert plait("run", model, "--input-dir", "deep/out").stdout == first.stdout
        assert len(first.stdout.splitlines()) == len(names)

    def test_names_that_a_file_system_takes_for_one_are_refused(self):
        Path("caseless.c").write_text("""
            #include <ctype.h>
            #include <fcntl.h>
            #include <string.h>
            #include <sys/stat.h>
            int mkdir(const char* path, mode_t mode) {
              char folded[4096], *slash = strrchr(strcpy(folded, path), '/');
              for (char* c = slash ? slash : folded; *c; ++c) *c = tolower(*c);
              return mkdirat(AT_FDCWD, folded, mode);
            }""")
        subprocess.check_call(["x86_64-conda-linux-gnu-gcc", "-shared", "-fPIC", "caseless.c"])
        np.save("one.npy", np.float32(1))
        run = ["run", identity(["y", "Y"]), "--input", "y=one.npy", "--input", "Y=one.npy"]
        caseless = os.environ | {"LD_PRELOAD": "./a.out"}
        refusal = plait(*run, "--output-dir", "out", status=1, env=caseless).stderr
        assert 'ignores case, so "y" would share a file' in refusal
        assert os.listdir("out") == []
        plait(*run, "--output-dir", "out")
        assert sorted(os.listdir("out")) == ["Y.npy", "y.npy"]

    @pytest.mark.parametrize(("command", "status"), [("run", 1), ("inspect", 0), ("bench", 0)])
    def test_control_characters_are_escaped(self, command, status):
        result = plait(command, identity(["\x1b[2J\r\x9b"]), status=status)
        output = result.stdout + result.stderr
        assert r"\x1B[2J\x0D\xC2\x9B" in output
        assert output.replace("\n", "").isprintable()


class TestBadInput:
    @pytest.mark.parametrize("name", ["bad.onnx", "bad.pb", "bad.pbtxt"])
    @pytest.mark.parametrize(
        ("contents", "cause"),
        [
            (b"", "empty"),
            (b"PK\x03\x04" + bytes(30), "zip archive"),
            (b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 1\n", "Git LFS"),
        ],
    )
    def test_foreign_file(self, name, contents, cause):
        Path(name).write_bytes(contents)
        assert_run_fails(name, saying=[cause])

    def test_truncated_files(self):
        model, _ = linear_model()
        plait("convert", model, "a.pb")
        plait("convert", model, "b.pb")
        [weights] = Path().glob("b.pb.*.safetensors")
        for loaded, cut in [(model, model), ("a.pb", "a.pb"), ("b.pb", weights)]:
            os.truncate(cut, Path(cut).stat().st_size - 10)
            assert_run_fails(loaded, "--input", ROWS, saying=[str(cut), "truncated"])

    def test_syntax_error(self):
        assert_run_fails(program("\n  opz {}"), saying=["line 2, column", "opz"])

    def test_lists_all_unsupported_ops(self):
        model = onnx_model("""g (bool c) => (float y) {
            a = Frobnicate(c)
            b = com.example.Twiddle(a)
            y = com.example.Branch<body = t () => (float z) { z = Identity(b) }>(c)
        }""")
        assert_run_fails(model, saying=["Frobnicate", "com.example.Twiddle", "com.example.Branch"])

    def test_undefined_variable(self):
        model = program(
            'ops { name: "flip" type: "Neg" inputs: "ghost" outputs: "y" } outputs: "y"'
        )
        assert_run_fails(model, saying=['"flip"', '"ghost"'])

    def test_ordering_cycle(self):
        model = program(f"""{X}
            ops {{ name: "hen" type: "Neg" inputs: "x" outputs: "t" after: "egg" }}
            ops {{ name: "egg" type: "Neg" inputs: "t" outputs: "y" }}
            outputs: "y"
        """)
        assert_run_fails(model, "--input", ROWS, saying=['"hen"', '"egg"', "cycle"])

    def test_missing_inputs(self):
        assert_run_fails(program(LOOKUP, TABLE), saying=["missing", '"ids"', '"attention_mask"'])

    @pytest.mark.parametrize(
        ("args", "cause"),
        [
            (["--input", "z=z.npy"], 'no input "z"'),
            (["--input", "x=absent.npy"], "absent.npy: cannot open"),
            (["--input", ROWS, "--input", ROWS], "twice"),
            (["--input-dir", "absent"], "absent is not a folder"),
            (["--input", ROWS, "--fetch", "ghost"], '"ghost"'),
        ],
    )
    def test_wrong_name(self, args, cause):
        assert_run_fails(ACCUMULATOR, *args, saying=[cause])

    @pytest.mark.parametrize(
        ("array", "cause"),
        [
            (np.zeros((1, 2)), "expected f32[?,2], but x.npy is f64[1,2]"),
            (np.zeros((1, 3), np.float32), "expected f32[?,2], but x.npy is f32[1,3]"),
            (np.array([{}]), "Python objects"),
        ],
    )
    def test_wrong_dtype_or_shape(self, array, cause):
        assert_run_fails(ACCUMULATOR, *feed("x", array), saying=['input "x"', cause])

    def test_shapes_that_an_op_refuses(self):
        op = 'ops { name: "square" type: "MatMul" inputs: ["x", "x"] outputs: "y" }'
        args = feed("x", np.zeros((3, 2), np.float32))
        assert_run_fails(program(f'{X} {op} outputs: "y"'), *args, saying=['"square"', "f32[3,2]"])

    def test_index_out_of_range(self):
        args = [*feed("ids", [[0, 77]]), *feed("attention_mask", [1])]
        assert_run_fails(program(LOOKUP, TABLE), *args, saying=['"lookup"', "m.py:7", "77"])

    def test_a_failed_write_replaces_no_file(self):
        def limit_file_size():
            signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
            resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))

        Path("out").mkdir()
        Path("out/a.npy").write_text("old")
        args = [*feed("a", np.float32(1)), *feed("b", np.zeros(1000, np.float32))]
        args += ["--output-dir", "out"]
        result = plait("run", identity(["a", "b"]), *args, status=1, preexec_fn=limit_file_size)
        assert "out/b.npy: cannot write" in result.stderr
        assert {path.name: path.read_text() for path in Path("out").iterdir()} == {"a.npy": "old"}

    def test_a_failed_print_is_a_failure(self):
        with DIGITS.open() as read_only:
            assert "standard output" in plait("devices", status=1, stdout=read_only).stderr


class TestBench:
    def test_json(self):
        result = plait("bench", ACCUMULATOR, "--json", "--steps", 7, "--shape", "x=39x2")
        report = json.loads(result.stdout)
        assert (report["runs"], report["inputs"]) == (7, {"x": "f32[39,2]"})
        assert 0 < report["min_ms"] <= report["median_ms"] <= report["p99_ms"]
        assert report["load_ms"] > report["plan_ms"] > 0
        assert report["arena_bytes"] >= report["live_bytes"] > 0
        assert 'made up input "x": f32[39,2]' in result.stderr

    def test_text(self):
        result = plait("bench", DIGITS, "--input", PICTURE, "--steps", 3, "--threads", 1)
        assert "runs 3, threads 1" in result.stdout
        assert not result.stderr

    def test_made_up_indices_and_masks_are_safe(self):
        args = ["--shape", "ids=2x9", "--steps", 1, "--output-dir", "out"]
        plait("bench", program(LOOKUP, TABLE), *args)
        np.testing.assert_array_equal(np.load("out/y.npy"), np.full((2, 9), 5))
        assert np.load("out/attention_mask.npy").tolist() == [1]

    def test_made_up_inputs_follow_the_seed(self):
        def made_up(seed):
            args = ["--shape", "x=8", "--seed", seed, "--steps", 1, "--output-dir", "out"]
            plait("bench", identity(["x"]), *args)
            return np.load("out/x.npy").tolist()

        assert made_up(1) == made_up(1) != made_up(2)

    @pytest.mark.parametrize(
        ("shape", "cause"),
        [("x=1x3", "expected f32[?,2]"), ("x=9999999999999999x2", "limit"), ("z=1", "no input")],
    )
    def test_refuses_a_wrong_shape(self, shape, cause):
        assert cause in plait("bench", ACCUMULATOR, "--shape", shape, status=1).stderr


class TestInspect:
    def test_shows_the_interface_and_the_graph(self):
        text = plait("inspect", ACCUMULATOR).stdout
        for part in ["state total: f32[2]", "input  x: f32[?,2]", "output before", "ReduceSum"]:
            assert part in text

    @pytest.mark.parametrize("op", ["MatMul", "Frobnicate"])
    def test_shows_the_interface_when_there_is_no_plan(self, op):
        model = program(f'{X} ops {{ type: "{op}" inputs: ["x", "x"] outputs: "y" }} outputs: "y"')
        result = plait("inspect", model, status=1)
        assert "input  x: f32[?,2]\n  output y\n" in result.stdout
        assert op in result.stderr


class TestConvert:
    def test_keeps_the_meaning_through_every_format(self):
        model, weights = linear_model()
        for source, result in [(model, "a.pb"), ("a.pb", "a.pbtxt"), ("a.pbtxt", "a.pbtxt")]:
            plait("convert", source, result)
            assert_computes_product(result, weights)
        assert_computes_product("a.pb", weights)
        assert len(list(Path().glob("*.safetensors"))) == 2

    def test_writes_nothing_for_a_model_that_cannot_run(self):
        model = program(f'{X} ops {{ type: "Frobnicate" inputs: "x" outputs: "y" }} outputs: "y"')
        assert "Frobnicate" in plait("convert", model, "out.pb", status=1).stderr
        assert os.listdir() == [model]


def test_check():
    assert plait("check", DIGITS, "--input", PICTURE).stdout.startswith("ok: ")
    assert "made up" in plait("check", DIGITS).stderr


def test_devices():
    lines = plait("devices").stdout.splitlines()
    assert lines[0].startswith("cpu ")
    assert any(line.startswith("cuda") for line in lines)
    result = plait("run", ACCUMULATOR, "--input", ROWS, "--device", "cuda:999", status=1)
    assert "cuda" in result.stderr


def test_help_and_version():
    assert "--input-dir" in plait("run", "--help").stdout
    assert plait("--version").stdout.startswith("plait 0.")


@pytest.mark.parametrize(
    "line",
    [
        "",
        "walk",
        "run",
        "run m.pb extra",
        "run m.pb --nonsense",
        "run m.pb --input x.npy",
        "run m.pb --steps 0",
        "run m.pb --threads -1",
        "run m.pb --seed -1",
        "run m.pb --device tpu",
        "run m.pb --kernels fast",
        "run m.pb --shape x=1",
        "bench m.pb --shape x=1xn",
        "convert m.pb",
    ],
)
def test_bad_usage(line):
    result = plait(*line.split(), status=2)
    assert result.stderr
    assert not result.stdout
