load("@cuda//:defs.bzl", "HAS_CUDA", "if_cuda")
load("//devtools:joined.bzl", "joined_cc_library", "joined_cc_test")

package(default_visibility = ["//:ops_users"])

joined_cc_library(
    name = "cuda",
    srcs = [
        "cublaslt.cc",
        "cuda_vendor.cc",
        "cudnn_api.cc",
        "cudnn_graphs.cc",
        "cudnn_planner.cc",
    ] if HAS_CUDA else ["unavailable.cc"],
    hdrs = glob(["*.h"]),
    deps = [
        "//device/cuda",
        "//ops/gpu:vendor",
        "@cuda//:headers",
    ],
)

if_cuda(
    name = "fake_driver_test",
    size = "small",
    srcs = glob(["*_test.cc"]),
    copts = ["-O0"],
    env_inherit = ["CUDA_HOME"],
    rule = joined_cc_test,
    # NVIDIA's libraries keep memory until the process ends.
    tags = ["no_sanitizer"],
    deps = [
        ":cuda",
        "//device/cuda:fake_driver",
        "@libraries//:gtest_main",
    ],
)
