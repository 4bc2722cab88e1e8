package(default_visibility = ["//visibility:public"])

cc_library(
    name = "version",
    hdrs = ["plait/version.h"],
)
