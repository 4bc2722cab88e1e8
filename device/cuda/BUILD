load("@cuda//:defs.bzl", "HAS_CUDA", "if_cuda")
load("//devtools:joined.bzl", "joined_cc_test")

package(default_visibility = ["//:device_users"])

cc_library(
    name = "cuda",
    srcs = [
        "cuda_context.cc",
        "cuda_event.cc",
        "cuda_function.cc",
        "cuda_platform.cc",
        "cuda_stream.cc",
        "driver.cc",
        "nvrtc.cc",
        "primary_context.cc",
        "toolkit.cc",
    ] if HAS_CUDA else ["unavailable.cc"],
    hdrs = glob(
        ["*.h"],
        exclude = ["*_testing.h"],
    ),
    implementation_deps = ["//device:environment"],
    deps = [
        "//device",
        "//device:device_clock",
        "//device:kernel_cache",
        "//device:pooled_allocator",
        "//device:shared_library",
        "//device/cpu",
        "@cuda//:headers",
    ],
)

if_cuda(
    name = "fake_driver",
    testonly = True,
    srcs = ["fake_driver_testing.cc"],
    hdrs = ["fake_driver_testing.h"],
    copts = ["-O0"],
    rule = cc_library,
    deps = [
        ":cuda",
        "@libraries//:gtest",
    ],
)

if_cuda(
    name = "fake_driver_test",
    size = "small",
    srcs = [
        "fake_driver_test.cc",
        "native_stream_test.cc",
    ],
    copts = ["-O0"],
    env_inherit = ["CUDA_HOME"],
    rule = joined_cc_test,
    deps = [
        ":fake_driver",
        "//device:conformance",
        "@libraries//:gtest_main",
    ],
)
