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
