package(default_visibility = ["//:ops_users"])

cc_library(
    name = "reference",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    deps = ["//ops"],
)
