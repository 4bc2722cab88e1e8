load("//devtools:joined.bzl", "joined_cc_library", "joined_cc_test")

package(
    default_testonly = True,
    default_visibility = ["//:executor_users"],
)

# It must not depend on //graph.
cc_library(
    name = "interpreter",
    srcs = ["interpreter.cc"],
    hdrs = ["interpreter.h"],
    deps = ["//ops/reference"],
)

cc_library(
    name = "dice",
    hdrs = ["dice.h"],
    deps = ["//ops"],
)

joined_cc_library(
    name = "random_program",
    srcs = [
        "block_draft.cc",
        "block_draft.h",
        "enclose.cc",
        "random_program.cc",
    ],
    hdrs = [
        "enclose.h",
        "random_program.h",
    ],
    deps = [
        ":dice",
        ":interpreter",
    ],
)

cc_library(
    name = "random_costs",
    hdrs = ["random_costs.h"],
    deps = ["//executor:planner"],
)

cc_library(
    name = "history",
    srcs = ["history.cc"],
    hdrs = ["history.h"],
    deps = [
        ":interpreter",
        ":random_program",
        "//api:session",
        "@libraries//:gtest",
    ],
)

cc_library(
    name = "adversarial_device",
    srcs = ["adversarial_device.cc"],
    hdrs = ["adversarial_device.h"],
    deps = [
        "//device/adversary",
        "//ops/cpu",
    ],
)

joined_cc_library(
    name = "op_cases",
    srcs = glob(["gradient_cases/*.cc"]),
    hdrs = [
        "gradient_cases/cases.h",
        "op_samples.h",
    ],
)

cc_library(
    name = "test_device",
    hdrs = ["test_device.h"],
    deps = ["//device"],
)

cc_test(
    name = "adversarial_programs_test",
    srcs = ["adversarial_programs_test.cc"],
    tags = ["tsan"],
    deps = [
        ":adversarial_device",
        ":history",
        ":random_costs",
        "//device/cpu:test_thread_pool",
        "@libraries//:gtest_main",
    ],
)

cc_test(
    name = "device_programs_test",
    srcs = ["device_programs_test.cc"],
    visibility = ["//visibility:public"],
    deps = [
        ":history",
        ":random_costs",
        ":test_device",
        "//device:platforms",
        "@libraries//:gtest_main",
    ],
)

cc_test(
    name = "opencl_embedding_test",
    srcs = ["opencl_embedding_test.cc"],
    copts = ["-O0"],
    deps = [
        "//api:trainee",
        "//device/opencl:context",
        "@libraries//:gtest_main",
    ],
)

cc_test(
    name = "device_training_test",
    srcs = ["device_training_test.cc"],
    visibility = ["//visibility:public"],
    deps = [
        ":test_device",
        "//api:session",
        "//graph:testing",
        "@libraries//:gtest_main",
    ],
)

cc_library(
    name = "load",
    srcs = ["load.cc"],
    hdrs = ["load.h"],
    deps = ["//api:session"],
)

cc_binary(
    name = "soak",
    srcs = ["soak.cc"],
    deps = [
        ":load",
        "@libraries//:cli11",
    ],
)

cc_test(
    name = "load_test",
    srcs = ["load_test.cc"],
    copts = ["-O0"],
    tags = ["tsan"],
    deps = [
        ":load",
        "//device/cpu:test_thread_pool",
        "@libraries//:gtest_main",
    ],
)

cc_test(
    name = "fork_test",
    srcs = ["fork_test.cc"],
    copts = ["-O0"],
    # Their allocators' locks do not survive a fork.
    tags = ["no_sanitizer"],
    deps = [
        ":load",
        "//api:trainee",
        "//device/comm:threads_testing",
        "@libraries//:gtest_main",
    ],
)

cc_library(
    name = "shortage",
    srcs = ["shortage.cc"],
    hdrs = ["shortage.h"],
    deps = ["@libraries//:gtest"],
    alwayslink = True,
)

cc_test(
    name = "shortage_test",
    srcs = ["shortage_test.cc"],
    copts = ["-O0"],
    deps = [
        ":random_program",
        ":shortage",
        "//api:trainee",
        "//device:pooled_allocator",
        "@libraries//:gtest_main",
    ],
)

cc_test(
    name = "random_programs_test",
    srcs = ["random_programs_test.cc"],
    tags = ["tsan"],
    deps = [
        ":history",
        ":random_costs",
        "//device:counting_allocator",
        "//device/cpu:test_thread_pool",
        "@libraries//:gtest_main",
    ],
)

cc_test(
    name = "stored_data_test",
    size = "small",
    srcs = ["stored_data_test.cc"],
    copts = ["-O0"],
    data = ["//formats:stored_data"],
    deps = [
        "//api:session",
        "@libraries//:gtest_main",
    ],
)

cc_test(
    name = "steady_state_test",
    size = "small",
    srcs = ["steady_state_test.cc"],
    tags = ["no_sanitizer"],
    deps = [
        "//api:session",
        "//device:counting_allocator",
        "//device/cpu:test_thread_pool",
        "@libraries//:gtest_main",
    ],
)

joined_cc_test(
    name = "gradients_test",
    srcs = glob(["gradient_cases/*"]) + [
        "gradients_test.cc",
        "optimizers_test.cc",
    ],
    visibility = ["//visibility:public"],
    deps = [
        ":test_device",
        "//api:session",
        "//graph:testing",
        "@libraries//:gtest_main",
    ],
)

cc_test(
    name = "op_table_test",
    srcs = [
        "op_samples.h",
        "op_table_test.cc",
    ],
    data = ["//:docs/ops.md"],
    deps = [
        "//api:session",
        "//graph:testing",
        "//ops/gpu",
        "//ops/gpu:testing",
        "@libraries//:gtest_main",
    ],
)

joined_cc_test(
    name = "replicas_test",
    srcs = [
        "replicas_test.cc",
        "shared_steps.cc",
        "shared_steps.h",
    ],
    copts = ["-O0"],
    tags = ["tsan"],
    deps = [
        ":adversarial_device",
        "//api:session",
        "//device/comm:threads_testing",
        "//device/cpu:test_thread_pool",
        "//graph:testing",
        "@libraries//:gtest_main",
    ],
)
