load("//devtools:joined.bzl", "joined_cc_library", "joined_cc_test")

package(default_visibility = ["//:ops_users"])

joined_cc_library(
    name = "ops",
    srcs = glob(
        ["*.cc"],
        exclude = [
            "*_test.cc",
            "testing.cc",
        ],
    ),
    hdrs = glob(
        ["*.h"],
        exclude = ["testing.h"],
    ),
    implementation_deps = ["//tensor:stored_types"],
    deps = [
        "//formats:program",
        "@libraries//:re2",
    ],
)

joined_cc_test(
    name = "ops_test",
    size = "small",
    srcs = glob(["*_test.cc"]) + [
        "testing.cc",
        "testing.h",
    ],
    deps = [
        ":ops",
        "//ops/reference",
        "@libraries//:gtest_main",
    ],
)
