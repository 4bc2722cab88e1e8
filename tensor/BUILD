package(default_visibility = ["//:tensor_users"])

cc_library(
    name = "tensor",
    srcs = [
        "sequence.cc",
        "shape.cc",
        "strided_copy.cc",
        "tensor.cc",
    ],
    hdrs = [
        "dtype.h",
        "sequence.h",
        "shape.h",
        "strided_copy.h",
        "tensor.h",
        "transfer.h",
    ],
    deps = [
        "//device",
        "//device/cpu",
    ],
)

cc_test(
    name = "tensor_test",
    size = "small",
    srcs = ["tensor_test.cc"],
    deps = [
        ":tensor",
        "@libraries//:gtest_main",
    ],
)
