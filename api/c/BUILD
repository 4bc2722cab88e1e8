load("//devtools:joined.bzl", "joined_cc_test")

package(default_visibility = ["//visibility:public"])

cc_library(
    name = "version",
    hdrs = ["plait/version.h"],
)

cc_library(
    name = "headers",
    hdrs = ["plait/plait.h"] + glob(["plait/*.hpp"]),
    includes = ["."],
    deps = [":version"],
)

cc_binary(
    name = "libplait.so.1",
    srcs = [
        "arguments.cc",
        "arguments.h",
        "custom_ops.cc",
        "custom_ops.h",
        "errors.cc",
        "errors.h",
        "functions.cc",
        "handles.h",
        "ranks.cc",
        "sessions.cc",
        "state.cc",
        "tensors.cc",
    ],
    additional_linker_inputs = ["exports.lds"],
    # exports.lds decides what is visible.
    copts = ["-fvisibility=default"],
    linkopts = [
        "-Wl,--version-script=$(location exports.lds)",
        "-Wl,-soname,libplait.so.1",
        # Worker threads outlive sessions, so `dlclose` must leave their code in place.
        "-Wl,-z,nodelete",
    ],
    linkshared = True,
    deps = [
        ":headers",
        "//api:session",
        "//device:fork",
        "//formats:program_file",
        "//tensor:stored_types",
    ],
)

# The tests link the shared library, as an embedder does.
cc_library(
    name = "plait",
    srcs = [":libplait.so.1"],
    deps = [
        ":headers",
        "@libraries//:link_path",
    ],
)

cc_test(
    name = "plain_c_test",
    size = "small",
    srcs = ["plain_c_test.c"],
    copts = [
        "-std=c99",
        "-Wpedantic",
        "-Werror",
    ],
    deps = [":plait"],
)

cc_test(
    name = "shortage_test",
    srcs = [
        "shortage_test.cc",
        "testing.h",
    ],
    copts = ["-O0"],
    deps = [
        ":plait",
        "//tests:shortage",
        "@libraries//:gtest_main",
    ],
)

joined_cc_test(
    name = "c_api_test",
    size = "small",
    srcs = [
        "arguments_test.cc",
        "builder_test.cc",
        "custom_ops_test.cc",
        "functions_test.cc",
        "sessions_test.cc",
        "sparse_test.cc",
        "testing.h",
    ],
    # These only call the library, and compile several times as fast.
    copts = ["-O0"],
    deps = [
        ":plait",
        "@libraries//:gtest_main",
        "@libraries//:opencl_loader",
    ],
)
