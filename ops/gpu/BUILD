load("//devtools:joined.bzl", "joined_cc_library")

package(default_visibility = ["//:ops_users"])

cc_library(
    name = "vendor",
    hdrs = ["vendor.h"],
    deps = ["//ops"],
)

joined_cc_library(
    name = "gpu",
    srcs = glob(
        ["*.cc"],
        exclude = [
            "*_test.cc",
            "*_testing.cc",
            "open_device.cc",
        ],
    ),
    hdrs = glob(
        ["*.h"],
        exclude = [
            "*_testing.h",
            "open_device.h",
            "vendor.h",
        ],
    ),
    deps = [
        ":vendor",
        "//ops",
        "//ops/reference",
    ],
)

cc_library(
    name = "open_device",
    srcs = ["open_device.cc"],
    hdrs = ["open_device.h"],
    deps = [
        ":gpu",
        ":vendor",
        "//ops/gpu/cuda",
        "//ops/gpu/opencl",
    ],
)

joined_cc_library(
    name = "testing",
    testonly = True,
    srcs = glob(["*_testing.cc"]),
    hdrs = glob(["*_testing.h"]),
    deps = [
        ":vendor",
        "//ops",
        "//ops/reference",
    ],
)

cc_test(
    name = "kernels_test",
    size = "large",
    srcs = ["kernels_test.cc"],
    deps = [
        ":gpu",
        ":open_device",
        ":testing",
        "//device:platforms",
        "//ops/reference",
        "@libraries//:gtest_main",
    ],
)

cc_test(
    name = "sources_test",
    size = "medium",
    srcs = ["sources_test.cc"],
    deps = [
        ":gpu",
        ":testing",
        "//device/cuda",
        "@libraries//:gtest_main",
    ],
)
