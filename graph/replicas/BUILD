package(default_visibility = ["//:graph_users"])

cc_library(
    name = "replicas",
    srcs = [
        "batch.cc",
        "buckets.cc",
        "buckets.h",
        "cargo.cc",
        "cargo.h",
        "distribute.cc",
        "distribute.h",
        "exchange.cc",
        "replicate.cc",
        "survey.cc",
        "survey.h",
        "team.cc",
        "writer.h",
    ],
    hdrs = [
        "batch.h",
        "collectives.h",
        "exchange.h",
        "replicate.h",
        "team.h",
    ],
    deps = [
        "//graph:pipeline",
        "//graph/passes",
    ],
)
