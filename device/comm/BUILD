load("@cuda//:defs.bzl", "HAS_CUDA", "if_cuda")
load("//devtools:joined.bzl", "joined_cc_library")

package(default_visibility = ["//:device_users"])

joined_cc_library(
    name = "comm",
    srcs = [
        "comm_context.cc",
        "host_comm.cc",
        "mpi_library.cc",
        "mpi_library.h",
        "mpi_transport.cc",
        "mpi_transport.h",
        "ranks.cc",
    ],
    hdrs = [
        "comm_context.h",
        "host_comm.h",
        "ranks.h",
    ],
    implementation_deps = ["//device:environment"],
    deps = [
        "//device",
        "//device:fork",
        "//device:shared_library",
        "//device:trace",
    ],
)

cc_library(
    name = "nccl",
    srcs = ["nccl_context.cc" if HAS_CUDA else "nccl_unavailable.cc"],
    hdrs = ["nccl_context.h"],
    deps = [
        ":comm",
        "//device/cuda",
    ],
)

cc_library(
    name = "threads_testing",
    testonly = True,
    srcs = ["threads_testing.cc"],
    hdrs = ["threads_testing.h"],
    deps = [":comm"],
)

cc_test(
    name = "ranks_test",
    size = "small",
    srcs = ["ranks_test.cc"],
    copts = ["-O0"],
    tags = ["tsan"],
    deps = [
        ":threads_testing",
        "@libraries//:gtest_main",
    ],
)

if_cuda(
    name = "nccl_test",
    size = "small",
    srcs = ["nccl_context_test.cc"],
    copts = ["-O0"],
    env_inherit = ["CUDA_HOME"],
    rule = cc_test,
    visibility = ["//visibility:public"],
    deps = [
        ":nccl",
        ":threads_testing",
        "//device/cuda:fake_driver",
        "@libraries//:gtest_main",
    ],
)
