load("//devtools:joined.bzl", "joined_cc_library")

package(default_visibility = ["//:ops_users"])

joined_cc_library(
    name = "reference",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    implementation_deps = ["//tensor:stored_types"],
    deps = ["//ops"],
)
