cc_test(
    name = "optimized_test",
    size = "medium",
    timeout = "long",
    srcs = glob([
        "*.cc",
        "*.h",
    ]),
    deps = [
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
