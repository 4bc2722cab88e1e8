package(default_visibility = ["//visibility:public"])

cc_library(
    name = "session",
    srcs = [
        "named_state.cc",
        "named_state.h",
        "open_devices.cc",
        "open_devices.h",
        "planned_function.cc",
        "planned_function.h",
        "session.cc",
    ],
    hdrs = [
        "custom_op.h",
        "session.h",
    ],
    deps = [
        "//device:platforms",
        "//executor",
        "//formats:checkpoint",
        "//formats:program_file",
        "//ops/gpu:open_device",
        "//report",
    ],
)

cc_test(
    name = "session_test",
    size = "small",
    srcs = ["session_test.cc"],
    tags = ["tsan"],
    deps = [
        ":session",
        "//device:counting_allocator",
        "//device/cpu:test_thread_pool",
        "//tests:random_costs",
        "@libraries//:gtest_main",
    ],
)
