package(default_visibility = ["//:report_users"])

cc_library(
    name = "report",
    srcs = ["plan_text.cc"],
    hdrs = ["plan_text.h"],
    deps = ["//executor:plan"],
)

cc_library(
    name = "trace_json",
    srcs = ["trace_json.cc"],
    hdrs = ["trace_json.h"],
    deps = [
        "//device:trace",
        "@libraries//:json",
    ],
)
