load("//devtools:joined.bzl", "joined_cc_library", "joined_cc_test")

package(default_visibility = ["//visibility:public"])

joined_cc_library(
    name = "optimizer",
    srcs = [
        "optimizer.cc",
        "variables.cc",
    ],
    hdrs = [
        "optimizer.h",
        "variables.h",
    ],
    deps = [
        "//formats:program",
        "//ops",
    ],
)

joined_cc_library(
    name = "data",
    srcs = [
        "data_set.cc",
        "labels.cc",
        "prefetcher.cc",
    ],
    hdrs = [
        "data_set.h",
        "labels.h",
        "prefetcher.h",
    ],
    deps = [
        "//formats:npy",
        "//formats:safetensors",
        "//graph/replicas",
    ],
)

joined_cc_library(
    name = "weights",
    srcs = [
        "roles.cc",
        "roles.h",
        "untie.cc",
        "untie.h",
        "weights.cc",
    ],
    hdrs = ["weights.h"],
    deps = [
        ":optimizer",
        "//formats:onnx_outline",
    ],
)

joined_cc_library(
    name = "trainer",
    srcs = [
        "batch_axis.cc",
        "batch_axis.h",
        "block_writer.h",
        "head.cc",
        "head.h",
        "label_binding.cc",
        "label_binding.h",
        "modes.cc",
        "modes.h",
        "settings.cc",
        "settings.h",
        "task.cc",
        "trainee.cc",
        "trainer.cc",
        "training_program.cc",
        "training_program.h",
    ],
    hdrs = [
        "task.h",
        "trainee.h",
        "trainer.h",
    ],
    deps = [
        ":data",
        ":optimizer",
        ":weights",
        "//api:session",
        "//formats:checkpoint",
        "//formats:program_file",
    ],
)

joined_cc_test(
    name = "train_test",
    size = "small",
    srcs = [
        "data_set_test.cc",
        "optimizer_test.cc",
        "weights_test.cc",
    ],
    deps = [
        ":data",
        ":optimizer",
        ":weights",
        "//api:session",
        "//graph:testing",
        "@libraries//:gtest_main",
    ],
)
