package(
    default_testonly = True,
    default_visibility = ["//:device_users"],
)

cc_library(
    name = "adversary",
    srcs = [
        "adversary.cc",
        "lazy_work.cc",
    ],
    hdrs = [
        "adversary.h",
        "lazy_work.h",
    ],
    deps = ["//device"],
)

cc_test(
    name = "adversary_test",
    size = "small",
    srcs = ["adversary_test.cc"],
    deps = [
        ":adversary",
        "//device:conformance",
        "@libraries//:gtest_main",
    ],
)
