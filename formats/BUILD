package(default_visibility = ["//:formats_users"])

cc_library(
    name = "program",
    srcs = [
        "attributes.cc",
        "program.cc",
    ],
    hdrs = [
        "attributes.h",
        "program.h",
    ],
    deps = ["//tensor"],
)
