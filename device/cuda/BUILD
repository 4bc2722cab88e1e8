load("@cuda//:defs.bzl", "HAS_CUDA")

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
    deps = [
        "//device",
        "//device:kernel_cache",
        "//device:pooled_allocator",
        "//device:shared_library",
        "@cuda//:headers",
    ],
)
