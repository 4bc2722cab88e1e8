load("//devtools:joined.bzl", "joined_cc_library")

package(default_visibility = ["//visibility:public"])

joined_cc_library(
    name = "cli",
    srcs = [
        "cli.cc",
        "commands.cc",
        "commands.h",
        "flags.cc",
        "flags.h",
        "inputs.cc",
        "inputs.h",
        "measurement.cc",
        "measurement.h",
        "options.h",
        "sparse_folder.cc",
        "sparse_folder.h",
        "stopwatch.h",
        "summary.cc",
        "summary.h",
        "tensor_folder.cc",
        "tensor_folder.h",
        "terminal.cc",
        "terminal.h",
        "train_command.cc",
        "training_report.cc",
        "training_report.h",
    ],
    hdrs = ["cli.h"],
    deps = [
        "//api:made_up_inputs",
        "//api:session",
        "//api/c:version",
        "//device:platforms",
        "//formats:npy",
        "//formats:program_file",
        "//report:files",
        "//tensor:stored_types",
        "//train:trainer",
        "@libraries//:cli11",
        "@libraries//:json",
    ],
)

cc_binary(
    name = "plait",
    srcs = ["main.cc"],
    deps = [":cli"],
)
