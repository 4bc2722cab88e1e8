load("//devtools:joined.bzl", "joined_cc_test")

GENERATOR = glob(["*_motifs.cc"]) + [
    "motifs.h",
    "random_graph.cc",
    "sketch.cc",
]

cc_library(
    name = "random_graph",
    testonly = True,
    srcs = GENERATOR,
    hdrs = [
        "random_graph.h",
        "sketch.h",
    ],
    visibility = ["//tests:__subpackages__"],
    deps = [
        "//executor",
        "//ops/reference",
        "//tests:dice",
    ],
)

joined_cc_test(
    name = "optimized_test",
    size = "medium",
    timeout = "long",
    srcs = glob(
        [
            "*.cc",
            "*.h",
        ],
        exclude = GENERATOR,
    ),
    deps = [
        ":random_graph",
        "//api:session",
        "//executor",
        "//graph:testing",
        "//ops/cpu",
        "//ops/cpu:simd",
        "//ops/reference",
        "@libraries//:gtest_main",
        "@libraries//:highway",
    ],
)
