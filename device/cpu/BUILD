load("//devtools:joined.bzl", "joined_cc_library")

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
    implementation_deps = [
        ":control_group",
        ":memory_ledger",
    ],
    deps = [
        "//device",
        "@libraries//:highway",
    ],
)

cc_library(
    name = "control_group",
    srcs = ["control_group.cc"],
    hdrs = ["control_group.h"],
    visibility = ["//visibility:private"],
    deps = ["@libraries//:abseil"],
)

joined_cc_library(
    name = "memory_ledger",
    srcs = [
        "memory_gauge.cc",
        "memory_ledger.cc",
    ],
    hdrs = [
        "memory_gauge.h",
        "memory_ledger.h",
    ],
    visibility = ["//visibility:private"],
    deps = [
        ":control_group",
        "@libraries//:abseil",
    ],
)

cc_test(
    name = "memory_test",
    size = "small",
    srcs = ["memory_test.cc"],
    tags = ["tsan"],
    deps = [
        ":cpu",
        ":memory_ledger",
        "@libraries//:gtest_main",
    ],
)

cc_library(
    name = "thread_pool",
    srcs = ["thread_pool.cc"],
    hdrs = ["thread_pool.h"],
    implementation_deps = [
        ":cpu",
        ":plain_thread_pool",
        "//device:fork",
    ],
    deps = [
        "@libraries//:abseil",
        "@libraries//:tbb",
    ],
)

cc_library(
    name = "plain_thread_pool",
    srcs = [
        "plain_thread_pool.cc",
        "thread_pool.h",
    ],
    hdrs = ["plain_thread_pool.h"],
    deps = ["@libraries//:abseil"],
)

cc_library(
    name = "test_thread_pool",
    testonly = True,
    srcs = ["test_thread_pool.cc"],
    hdrs = ["test_thread_pool.h"],
    implementation_deps = [":plain_thread_pool"],
    deps = [":thread_pool"],
)

cc_test(
    name = "cpu_test",
    size = "small",
    srcs = ["cpu_test.cc"],
    tags = ["tsan"],
    deps = [
        ":cpu",
        ":plain_thread_pool",
        ":test_thread_pool",
        "@libraries//:gtest_main",
    ],
)
