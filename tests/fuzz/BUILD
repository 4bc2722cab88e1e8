load("//devtools:joined.bzl", "joined_cc_library", "joined_cc_test")

package(default_testonly = True)

joined_cc_library(
    name = "targets",
    srcs = glob(
        [
            "*.cc",
            "*.h",
        ],
        exclude = [
            "*_test.cc",
            "fuzzer.cc",
            "target.h",
        ],
    ),
    hdrs = ["target.h"],
    # For the short round alone, optimising these takes longer than running them.
    copts = select({
        "//third_party:sanitizer": [],
        "//conditions:default": ["-O0"],
    }),
    deps = [
        "//api:session",
        "//formats:npy",
        "//formats:onnx_outline",
        "//graph:testing",
        "//tests:op_cases",
        "//tests:random_program",
        "//tests/optimized:random_graph",
    ],
)

joined_cc_test(
    name = "fuzz_test",
    srcs = glob(["*_test.cc"]),
    copts = ["-O0"],
    deps = [
        ":targets",
        "@libraries//:gtest_main",
    ],
)

# It needs --config=fuzz and libFuzzer, both of which `./dev fuzz` gives it.
cc_binary(
    name = "fuzzer",
    srcs = ["fuzzer.cc"],
    linkopts = ["-Wl,--wrap=__sanitizer_cov_trace_pc"],
    tags = ["manual"],
    deps = [":targets"],
)
