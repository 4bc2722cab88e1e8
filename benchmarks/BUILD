cc_binary(
    name = "probe",
    srcs = ["probe.cc"],
    deps = [
        "@libraries//:glog",
        "@libraries//:highway",
    ],
)
