package(default_visibility = ["//visibility:public"])

cc_library(
    name = "cli",
    srcs = [
        "cli.cc",
        "commands.cc",
        "commands.h",
        "inputs.cc",
        "inputs.h",
        "measurement.cc",
        "measurement.h",
        "options.h",
        "sparse_folder.cc",
        "sparse_folder.h",
        "summary.cc",
        "summary.h",
        "tensor_folder.cc",
        "tensor_folder.h",
        "terminal.cc",
        "terminal.h",
        "trace_file.cc",
        "trace_file.h",
        "train_command.cc",
        "training_report.cc",
        "training_report.h",
    ],
    hdrs = ["cli.h"],
    deps = [
        "//api:session",
        "//api/c:version",
        "//device:platforms",
        "//formats:npy",
        "//formats:program_file",
        "//report:trace_json",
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
