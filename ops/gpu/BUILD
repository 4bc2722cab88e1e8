package(default_visibility = ["//:ops_users"])

cc_library(
    name = "vendor",
    hdrs = ["vendor.h"],
    deps = ["//ops"],
)

cc_library(
    name = "gpu",
    srcs = glob(
        ["*.cc"],
        allow_empty = True,
        exclude = [
            "*_test.cc",
            "open_device.cc",
        ],
    ),
    hdrs = glob(
        ["*.h"],
        exclude = [
            "open_device.h",
            "vendor.h",
        ],
    ),
    deps = [
        ":vendor",
        "//ops",
    ],
)

cc_library(
    name = "open_device",
    srcs = ["open_device.cc"],
    hdrs = ["open_device.h"],
    deps = [
        ":gpu",
        "//ops/gpu/cuda",
        "//ops/gpu/opencl",
    ],
)
