load("//devtools:joined.bzl", "joined_cc_library")

package(default_visibility = ["//:graph_users"])

joined_cc_library(
    name = "replicas",
    srcs = [
        "batch.cc",
        "buckets.cc",
        "buckets.h",
        "cargo.cc",
        "cargo.h",
        "distribute.cc",
        "distribute.h",
        "distributed_values.cc",
        "distributed_values.h",
        "exchange.cc",
        "replicate.cc",
        "sample_rules.cc",
        "sample_rules.h",
        "survey.cc",
        "survey.h",
        "team.cc",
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
