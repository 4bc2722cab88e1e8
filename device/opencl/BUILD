load("//devtools:joined.bzl", "joined_cc_library")

package(default_visibility = ["//:device_users"])

cc_library(
    name = "opencl",
    srcs = ["opencl_platform.cc"],
    hdrs = ["opencl_platform.h"],
    implementation_deps = [":context"],
    deps = ["//device"],
)

# For what calls OpenCL itself.
joined_cc_library(
    name = "context",
    srcs = [
        "opencl_api.cc",
        "opencl_context.cc",
        "opencl_device.cc",
        "opencl_function.cc",
        "opencl_stream.cc",
    ],
    hdrs = [
        "opencl_api.h",
        "opencl_context.h",
        "opencl_device.h",
        "opencl_function.h",
        "opencl_stream.h",
    ],
    defines = ["CL_TARGET_OPENCL_VERSION=120"],
    deps = [
        "//device",
        "//device:device_clock",
        "//device:kernel_cache",
        "//device:pooled_allocator",
        "//device:shared_library",
        "//device/cpu",
    ],
)

cc_test(
    name = "opencl_context_test",
    srcs = ["opencl_context_test.cc"],
    deps = [
        ":context",
        ":opencl",
        "@libraries//:gtest_main",
    ],
)
