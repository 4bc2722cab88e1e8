load("//devtools:joined.bzl", "joined_cc_library", "joined_cc_test")

package(default_visibility = ["//visibility:public"])

joined_cc_library(
    name = "session",
    srcs = [
        "caller_memory.cc",
        "caller_memory.h",
        "check_report.cc",
        "check_report.h",
        "checksum.cc",
        "define_custom_ops.cc",
        "define_custom_ops.h",
        "form_team.cc",
        "form_team.h",
        "gate.cc",
        "gate.h",
        "named_state.cc",
        "named_state.h",
        "open_devices.cc",
        "open_devices.h",
        "plan_reports.cc",
        "plan_reports.h",
        "planned_function.cc",
        "planned_function.h",
        "rank_step.cc",
        "rank_step.h",
        "rehearsal.cc",
        "rehearsal.h",
        "run_queue.cc",
        "run_queue.h",
        "session.cc",
        "session_core.h",
        "team_state.cc",
        "team_state.h",
    ],
    hdrs = [
        "catching.h",
        "checksum.h",
        "custom_op.h",
        "extent.h",
        "session.h",
    ],
    apart = ["planned_function.cc"],
    implementation_deps = ["//device:environment"],
    deps = [
        "//device:fork",
        "//device:platforms",
        "//device/comm:nccl",
        "//executor",
        "//formats:checkpoint",
        "//formats:program_file",
        "//ops/gpu:open_device",
        "//report",
    ],
)

cc_library(
    name = "made_up_inputs",
    srcs = ["made_up_inputs.cc"],
    hdrs = ["made_up_inputs.h"],
    deps = [
        "//device/cpu",
        "//formats:program",
        "//tensor:stored_types",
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

cc_library(
    name = "trainee",
    testonly = True,
    hdrs = ["trainee_testing.h"],
    deps = [
        ":session",
        "//device/cpu:test_thread_pool",
        "@libraries//:gtest",
    ],
)

joined_cc_test(
    name = "embedding_test",
    srcs = [
        "custom_op_test.cc",
        "dynamic_test.cc",
        "inspection_test.cc",
        "memory_test.cc",
        "named_state_test.cc",
        "runs_test.cc",
    ],
    # Optimising these takes longer than running them.
    copts = ["-O0"],
    tags = ["tsan"],
    deps = [
        ":trainee",
        "//device:counting_allocator",
        "//graph:testing",
        "//tests:adversarial_device",
        "//tests:random_costs",
        "@libraries//:gtest_main",
    ],
)
