package(default_visibility = ["//:device_users"])

cc_library(
    name = "cpu",
    srcs = [
        "cpu_platform.cc",
        "cpu_quota.cc",
    ],
    hdrs = [
        "cpu_platform.h",
        "cpu_quota.h",
    ],
    deps = [
        "//device",
        "@libraries//:highway",
    ],
)

cc_library(
    name = "thread_pool",
    srcs = ["thread_pool.cc"],
    hdrs = ["thread_pool.h"],
    deps = [
        "@libraries//:abseil",
        "@libraries//:tbb",
    ],
)
