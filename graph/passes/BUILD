load("//devtools:joined.bzl", "joined_cc_library", "joined_cc_test")

package(default_visibility = ["//:graph_users"])

joined_cc_library(
    name = "passes",
    srcs = glob(
        [
            "*.cc",
            "*.h",
        ],
        exclude = [
            "*_test.cc",
            "attention.h",
            "integer_epilogues.h",
            "passes.h",
        ],
    ),
    hdrs = [
        "attention.h",
        "integer_epilogues.h",
        "passes.h",
    ],
    deps = ["//graph"],
)

joined_cc_test(
    name = "passes_test",
    size = "small",
    srcs = glob(["*_test.cc"]),
    deps = [
        ":passes",
        "//graph:testing",
        "@libraries//:gtest_main",
    ],
)
