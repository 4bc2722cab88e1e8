load("//devtools:joined.bzl", "joined_cc_library", "joined_cc_test")

package(default_visibility = ["//:graph_users"])

joined_cc_library(
    name = "graph",
    srcs = [
        "build_ssa.cc",
        "captures.cc",
        "captures.h",
        "dump.cc",
        "folding_budget.cc",
        "graph.cc",
        "graph_size.cc",
        "renaming.cc",
        "renaming.h",
        "rewriter.cc",
        "segments.cc",
        "validate_program.cc",
        "writer.cc",
    ],
    hdrs = [
        "build_ssa.h",
        "custom_defs.h",
        "dump.h",
        "folding_budget.h",
        "graph.h",
        "graph_size.h",
        "rewriter.h",
        "segments.h",
        "validate_program.h",
        "writer.h",
    ],
    implementation_deps = ["//formats:nesting"],
    deps = [
        "//formats:program",
        "//ops",
        "//ops/reference",
    ],
)

cc_library(
    name = "placement",
    srcs = ["placement.cc"],
    hdrs = ["placement.h"],
    deps = [":graph"],
)

cc_library(
    name = "pipeline",
    srcs = ["pipeline.cc"],
    hdrs = ["pipeline.h"],
    deps = [
        ":graph",
        "//graph/passes",
    ],
)

joined_cc_library(
    name = "testing",
    testonly = True,
    srcs = [
        "test_notation.cc",
        "testing.cc",
    ],
    hdrs = [
        "test_notation.h",
        "testing.h",
    ],
    deps = [
        ":graph",
        ":pipeline",
        "@libraries//:gtest",
    ],
)

joined_cc_test(
    name = "graph_test",
    size = "small",
    srcs = glob(["*_test.cc"]),
    deps = [
        ":testing",
        "@libraries//:gtest_main",
    ],
)
