load("//devtools:joined.bzl", "joined")

package(default_visibility = ["//visibility:public"])

cc_library(
    name = "optimizer",
    srcs = joined("optimizer", [
        "optimizer.cc",
        "variables.cc",
    ]),
    hdrs = [
        "optimizer.h",
        "variables.h",
    ],
    deps = [
        "//formats:program",
        "//ops",
    ],
)

cc_library(
    name = "data",
    srcs = joined("data", [
        "data_set.cc",
        "labels.cc",
        "prefetcher.cc",
    ]),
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

cc_library(
    name = "weights",
    srcs = joined("weights", [
        "roles.cc",
        "roles.h",
        "untie.cc",
        "untie.h",
        "weights.cc",
    ]),
    hdrs = ["weights.h"],
    deps = [
        ":optimizer",
        "//formats:onnx_outline",
    ],
)

cc_library(
    name = "trainer",
    srcs = joined("trainer", [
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
    ]),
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

cc_test(
    name = "train_test",
    size = "small",
    srcs = joined("train_test", [
        "data_set_test.cc",
        "optimizer_test.cc",
        "weights_test.cc",
    ]),
    deps = [
        ":data",
        ":optimizer",
        ":weights",
        "//api:session",
        "//graph:testing",
        "@libraries//:gtest_main",
    ],
)
