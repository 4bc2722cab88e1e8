from devtools import tidy


def write(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)


def test_a_folder_has_one_unit_of_sources_and_one_of_tests(tmp_path):
    files = {
        "a/x.cc": "",
        "a/x.h": "",
        "a/x_test.cc": "",
        "a/matchers.h": '#include "gmock/gmock.h"',
        "a/main.cc": "\nint main() {}",
        "a/b/y.cc": "",
        "a/b/simd.cc": '#include "hwy/foreach_target.h"',
        "a/b/simd-inl.h": "",
        "a/heap_test.cc": "void* operator new(size_t size) {",
    }
    write(tmp_path, files)
    assert list(tidy.units(tmp_path, list(files)).values()) == [
        ["a/x.cc", "a/x.h"],
        ["a/x_test.cc", "a/matchers.h"],
        ["a/main.cc"],
        ["a/b/y.cc"],
        ["a/b/simd.cc"],
        ["a/heap_test.cc"],
    ]


def test_a_unit_depends_on_all_that_it_includes(tmp_path):
    files = {
        "x.cc": '#include "x.h"\n#include "absl/status.h"',
        "x.h": '#include "x.pb.h"\n#include "x.h"',
        "generated/x.pb.h": "",
        "unused.h": "",
    }
    write(tmp_path, files)
    found = tidy.included_text(["x.cc"], [tmp_path, tmp_path / "generated"])
    assert found.keys() == {"x.cc", "x.h", "x.pb.h"}
