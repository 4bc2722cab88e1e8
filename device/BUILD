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
    ],
)
