load("//devtools:joined.bzl", "joined_cc_library", "joined_cc_test")

package(default_visibility = ["//:device_users"])

cc_library(
    name = "device",
    srcs = [
        "device_context.cc",
        "place.cc",
    ],
    hdrs = [
        "allocator.h",
        "buffer.h",
        "device_context.h",
        "error.h",
        "gpu_context.h",
        "place.h",
        "platform.h",
        "stream.h",
    ],
    deps = [
        "@libraries//:abseil",
        "@libraries//:glog",
    ],
)

cc_library(
    name = "platforms",
    srcs = ["platforms.cc"],
    hdrs = ["platforms.h"],
    implementation_deps = [":fork"],
    deps = [
        ":device",
        "//device/cpu",
        "//device/cuda",
        "//device/opencl",
    ],
)

cc_library(
    name = "environment",
    hdrs = ["environment.h"],
    deps = ["@libraries//:abseil"],
)

cc_library(
    name = "fork",
    srcs = ["fork.cc"],
    hdrs = ["fork.h"],
    deps = ["@libraries//:abseil"],
)

cc_library(
    name = "shared_library",
    srcs = ["shared_library.cc"],
    hdrs = ["shared_library.h"],
    deps = ["@libraries//:abseil"],
)

cc_library(
    name = "device_clock",
    hdrs = ["device_clock.h"],
    deps = [":device"],
)

cc_library(
    name = "printable",
    srcs = ["printable.cc"],
    hdrs = ["printable.h"],
    deps = ["@libraries//:abseil"],
)

cc_library(
    name = "trace",
    hdrs = ["trace.h"],
)

cc_library(
    name = "kernel_cache",
    srcs = ["kernel_cache.cc"],
    hdrs = ["kernel_cache.h"],
    implementation_deps = [":environment"],
    deps = [":device"],
)

cc_library(
    name = "pooled_allocator",
    srcs = ["pooled_allocator.cc"],
    hdrs = ["pooled_allocator.h"],
    deps = [":device"],
)

cc_library(
    name = "counting_allocator",
    testonly = True,
    hdrs = ["counting_allocator.h"],
    deps = [":device"],
)

cc_test(
    name = "device_test",
    size = "small",
    srcs = ["device_test.cc"],
    tags = ["tsan"],
    deps = [
        ":counting_allocator",
        ":platforms",
        "@libraries//:gtest_main",
    ],
)

joined_cc_library(
    name = "conformance",
    testonly = True,
    srcs = [
        "conformance.cc",
        "conformance_kernels.cc",
    ],
    hdrs = ["conformance.h"],
    # Optimising these takes longer than running them.
    copts = ["-O0"],
    deps = [
        ":device",
        ":device_clock",
        "@libraries//:gtest",
    ],
    alwayslink = True,
)

cc_test(
    name = "conformance_test",
    srcs = ["conformance_test.cc"],
    copts = ["-O0"],
    deps = [
        ":conformance",
        ":platforms",
        "@libraries//:gtest_main",
    ],
)

joined_cc_test(
    name = "plumbing_test",
    srcs = [
        "kernel_cache_test.cc",
        "pooled_allocator_test.cc",
        "shared_library_test.cc",
    ],
    copts = ["-O0"],
    deps = [
        ":kernel_cache",
        ":pooled_allocator",
        ":shared_library",
        "@libraries//:gtest_main",
    ],
)
