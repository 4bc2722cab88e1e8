load("//devtools:joined.bzl", "joined_cc_library", "joined_cc_test")

package(default_visibility = ["//:tensor_users"])

cc_library(
    name = "tensor",
    srcs = [
        "sequence.cc",
        "shape.cc",
        "sparse.cc",
        "sparse_conversion.cc",
        "strided_copy.cc",
        "tensor.cc",
    ],
    hdrs = [
        "complex.h",
        "dtype.h",
        "sequence.h",
        "shape.h",
        "sparse.h",
        "strided_copy.h",
        "tensor.h",
        "transfer.h",
    ],
    deps = [
        "//device",
        "//device/cpu",
    ],
)

joined_cc_library(
    name = "stored_types",
    srcs = [
        "narrow.cc",
        "strings.cc",
    ],
    hdrs = [
        "narrow.h",
        "strings.h",
    ],
    deps = [":tensor"],
)

joined_cc_test(
    name = "tensor_test",
    size = "small",
    srcs = [
        "sparse_test.cc",
        "stored_types_test.cc",
        "tensor_test.cc",
    ],
    deps = [
        ":stored_types",
        ":tensor",
        "@libraries//:gtest_main",
    ],
)
