load("//devtools:joined.bzl", "joined_cc_library", "joined_cc_test")

package(default_visibility = ["//:formats_users"])

joined_cc_library(
    name = "program",
    srcs = [
        "attributes.cc",
        "program.cc",
    ],
    hdrs = [
        "attributes.h",
        "program.h",
    ],
    deps = [
        "//device:printable",
        "//tensor",
    ],
)

cc_library(
    name = "nesting",
    hdrs = ["nesting.h"],
    deps = ["//tensor"],
)

joined_cc_library(
    name = "files",
    srcs = [
        "elements.cc",
        "mapped_file.cc",
        "staged_file.cc",
    ],
    hdrs = [
        "elements.h",
        "mapped_file.h",
        "staged_file.h",
    ],
    deps = ["//tensor:stored_types"],
)

cc_library(
    name = "npy",
    srcs = ["npy.cc"],
    hdrs = ["npy.h"],
    deps = [":files"],
)

cc_library(
    name = "safetensors",
    srcs = ["safetensors.cc"],
    hdrs = ["safetensors.h"],
    deps = [
        ":files",
        ":program",
        "@libraries//:json",
    ],
)

cc_library(
    name = "checkpoint",
    srcs = ["checkpoint.cc"],
    hdrs = ["checkpoint.h"],
    deps = [":safetensors"],
)

joined_cc_library(
    name = "onnx_model",
    srcs = [
        "onnx_flatten.cc",
        "onnx_functions.cc",
        "onnx_functions.h",
        "onnx_model.cc",
    ],
    hdrs = [
        "onnx_flatten.h",
        "onnx_model.h",
    ],
    visibility = ["//visibility:private"],
    deps = [
        ":files",
        ":nesting",
        "@libraries//:onnx",
    ],
)

joined_cc_library(
    name = "onnx",
    srcs = [
        "dependency_order.cc",
        "dependency_order.h",
        "onnx.cc",
        "onnx_sequences.cc",
        "onnx_tensor.cc",
        "onnx_tensor.h",
    ],
    hdrs = [
        "onnx.h",
        "onnx_sequences.h",
    ],
    deps = [
        ":files",
        ":onnx_model",
        ":program",
    ],
)

cc_library(
    name = "onnx_outline",
    srcs = ["onnx_outline.cc"],
    hdrs = ["onnx_outline.h"],
    deps = [
        ":files",
        ":onnx",
        ":onnx_model",
        ":program",
    ],
)

joined_cc_library(
    name = "program_file",
    srcs = [
        "program_decoder.cc",
        "program_encoder.cc",
        "program_file.cc",
    ],
    hdrs = [
        "program_codec.h",
        "program_file.h",
    ],
    deps = [
        ":files",
        ":onnx",
        ":program",
        ":safetensors",
        "//proto:program",
    ],
)

filegroup(
    name = "stored_data",
    srcs = glob(["testdata/*"]),
)

joined_cc_test(
    name = "formats_test",
    size = "small",
    srcs = [
        "npy_test.cc",
        "onnx_test.cc",
        "parser_testing.h",
        "program_file_test.cc",
        "safetensors_test.cc",
    ],
    data = ["testdata/version_1.pb"],
    deps = [
        ":npy",
        ":onnx",
        ":program_file",
        ":safetensors",
        "@libraries//:gtest_main",
        "@libraries//:onnx",
    ],
)
