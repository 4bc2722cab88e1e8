package(default_visibility = ["//:graph_users"])

cc_library(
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

cc_test(
    name = "passes_test",
    size = "small",
    srcs = glob(["*_test.cc"]),
    deps = [
        ":passes",
        "//graph:testing",
        "@libraries//:gtest_main",
    ],
)
