package(default_visibility = ["//:ops_users"])

cc_library(
    name = "simd",
    srcs = glob(["simd_*.cc"]) + ["region_code.cc"],
    hdrs = [
        "region_code.h",
        "simd.h",
    ],
    # The baseline, AVX2 and AVX-512. Their other variants add nothing that these loops use.
    copts = ["-DHWY_DISABLED_TARGETS='~(HWY_SSE2|HWY_AVX2|HWY_AVX3)'"],
    textual_hdrs = glob([
        "*-inl.h",
        "simd_*.cc",
    ]),
    deps = [
        "//ops",
        "@libraries//:highway",
    ],
)

cc_library(
    name = "cpu",
    srcs = glob(
        ["*.cc"],
        exclude = [
            "*_test.cc",
            "region_code.cc",
            "simd_*.cc",
        ],
    ),
    hdrs = glob(
        ["*.h"],
        exclude = ["*-inl.h"],
    ),
    deps = [
        ":simd",
        "//device/cpu:thread_pool",
        "//ops",
        "//ops/reference",
        "@libraries//:onednn",
    ],
)
