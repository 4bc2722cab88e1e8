load("//devtools:joined.bzl", "joined_cc_library", "joined_cc_test")

package(default_visibility = ["//:executor_users"])

joined_cc_library(
    name = "planner",
    srcs = [
        "arena_layout.cc",
        "arena_layout.h",
        "cost_model.cc",
        "dealing.cc",
        "packing.cc",
        "planner.cc",
        "schedule.cc",
        "storage.cc",
        "storage.h",
    ],
    hdrs = [
        "cost_model.h",
        "dealing.h",
        "devices.h",
        "packing.h",
        "planner.h",
        "schedule.h",
    ],
    deps = [
        ":plan",
        "//graph:pipeline",
        "//graph:placement",
        "//graph/replicas",
        "//ops/cpu",
    ],
)

cc_library(
    name = "plan",
    hdrs = ["plan.h"],
    deps = [
        "//device/comm",
        "//graph",
    ],
)

cc_library(
    name = "timeline",
    hdrs = ["timeline.h"],
    deps = [":plan"],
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
        "calls.cc",
        "check.cc",
        "device_operands.cc",
        "dispatcher.cc",
        "executor.cc",
        "leases.cc",
        "nan_search.cc",
        "plan_cache.cc",
        "routine.cc",
        "run_timer.cc",
        "state.cc",
        "stretch.cc",
        "tasks.cc",
        "workspace.cc",
    ],
    hdrs = [
        "calls.h",
        "check.h",
        "device_operands.h",
        "dispatcher.h",
        "executor.h",
        "interrupt.h",
        "leases.h",
        "nan_search.h",
        "plan_cache.h",
        "routine.h",
        "run_timer.h",
        "runtime.h",
        "spares.h",
        "state.h",
        "stretch.h",
        "tasks.h",
        "wake_up.h",
        "workspace.h",
    ],
    deps = [
        ":planner",
        ":timeline",
        ":verify",
        "//device:device_clock",
        "//graph:pipeline",
        "//tensor:stored_types",
    ],
)

joined_cc_test(
    name = "executor_test",
    srcs = glob(["*_test.cc"]) + [
        "testing.cc",
        "testing.h",
    ],
    tags = ["tsan"],
    deps = [
        ":executor",
        "//device/cpu:test_thread_pool",
        "//tests:adversarial_device",
        "//tests:random_costs",
        "//tests:random_program",
        "@libraries//:gtest_main",
    ],
)
