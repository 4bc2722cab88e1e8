package(default_visibility = ["//visibility:public"])

cc_library(
    name = "session",
    srcs = [
        "planned_function.cc",
        "planned_function.h",
        "session.cc",
    ],
    hdrs = ["session.h"],
    deps = [
        "//device:platforms",
        "//executor",
        "//formats:program_file",
        "//report",
    ],
)
