package(default_visibility = ["//:report_users"])

cc_library(
    name = "report",
    srcs = ["plan_text.cc"],
    hdrs = ["plan_text.h"],
    deps = ["//executor:plan"],
)
