cc_binary(
    name = "_plait.so",
    srcs = [
        "array.cc",
        "array.h",
        "error.cc",
        "error.h",
        "gil.h",
        "module.cc",
        "session.cc",
        "session.h",
        "text.cc",
        "text.h",
    ],
    linkopts = ["-Wl,--exclude-libs,ALL"],
    linkshared = True,
    deps = [
        "//api:session",
        "//formats:program_file",
        "//tools:cli",
        "@python//:nanobind",
        "@python//:numpy",
    ],
)
