package(default_visibility = ["//visibility:public"])

cc_library(
    name = "optimizer",
    srcs = [
        "optimizer.cc",
        "variables.cc",
    ],
    hdrs = [
        "optimizer.h",
        "variables.h",
    ],
    deps = ["//formats:program"],
)
