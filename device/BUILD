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
    deps = [
        ":device",
        "//device/cpu",
        "//device/opencl",
    ],
)

cc_library(
    name = "shared_library",
    srcs = ["shared_library.cc"],
    hdrs = ["shared_library.h"],
    deps = ["@libraries//:abseil"],
)

cc_library(
    name = "kernel_cache",
    srcs = ["kernel_cache.cc"],
    hdrs = ["kernel_cache.h"],
    deps = [":device"],
)

cc_library(
    name = "pooled_allocator",
    srcs = ["pooled_allocator.cc"],
    hdrs = ["pooled_allocator.h"],
    deps = [":device"],
)
