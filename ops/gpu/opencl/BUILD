package(default_visibility = ["//:ops_users"])

cc_library(
    name = "opencl",
    srcs = ["clblast_vendor.cc"],
    hdrs = ["clblast_vendor.h"],
    implementation_deps = [
        "//device:shared_library",
        "//device/opencl:context",
    ],
    deps = ["//ops/gpu:vendor"],
)

cc_test(
    name = "clblast_vendor_test",
    srcs = ["clblast_vendor_test.cc"],
    deps = [
        ":opencl",
        "//device/opencl",
        "@libraries//:gtest_main",
    ],
)
