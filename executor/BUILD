package(default_visibility = ["//:executor_users"])

cc_library(
    name = "planner",
    srcs = [
        "arena_layout.cc",
        "arena_layout.h",
        "packing.cc",
        "planner.cc",
        "schedule.cc",
        "storage.cc",
        "storage.h",
    ],
    hdrs = [
        "cost_model.h",
        "packing.h",
        "planner.h",
        "schedule.h",
    ],
    deps = [
        ":plan",
        "//ops/cpu",
    ],
)

cc_library(
    name = "plan",
    hdrs = ["plan.h"],
    deps = ["//graph"],
)

# It must not depend on the planner.
cc_library(
    name = "verify",
    srcs = ["verify.cc"],
    hdrs = ["verify.h"],
    deps = [":plan"],
)

cc_library(
    name = "executor",
    srcs = [
        "check.cc",
        "executor.cc",
        "plan_cache.cc",
        "state.cc",
    ],
    hdrs = [
        "check.h",
        "executor.h",
        "plan_cache.h",
        "spares.h",
        "state.h",
    ],
    deps = [
        ":planner",
        ":verify",
        "//graph:pipeline",
    ],
)

cc_test(
    name = "executor_test",
    srcs = glob(["*_test.cc"]) + [
        "testing.cc",
        "testing.h",
    ],
    tags = ["tsan"],
    deps = [
        ":executor",
        "//device/cpu:test_thread_pool",
        "//tests:random_costs",
        "//tests:random_program",
        "@libraries//:gtest_main",
    ],
)
