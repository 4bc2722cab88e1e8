package(default_visibility = ["//:ops_users"])

cc_library(
    name = "simd",
    srcs = glob(
        ["simd_*.cc"],
        exclude = [
            "simd_integers.cc",
            "simd_quantize.cc",
            "simd_typed.cc",
        ],
    ) + ["region_code.cc"],
    hdrs = [
        "region_code.h",
        "simd.h",
        "simd_sparse.h",
        "simd_winograd.h",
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
    name = "simd_integers",
    srcs = [
        "simd_integers.cc",
        "simd_quantize.cc",
    ],
    hdrs = [
        "simd_integers.h",
        "simd_quantize.h",
    ],
    # The same, and AVX-512 with VNNI.
    copts = ["-DHWY_DISABLED_TARGETS='~(HWY_SSE2|HWY_AVX2|HWY_AVX3|HWY_AVX3_DL)'"],
    deps = [
        ":simd",
        "@libraries//:highway",
    ],
)

cc_library(
    name = "simd_typed",
    srcs = ["simd_typed.cc"],
    hdrs = ["simd_typed.h"],
    # The last two let the compiler make vectors of its loops. Neither changes a result.
    copts = [
        "-DHWY_DISABLED_TARGETS='~(HWY_SSE2|HWY_AVX2|HWY_AVX3)'",
        "-fno-trapping-math",
        "-fopenmp-simd",
    ],
    deps = [
        ":simd",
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
        exclude = [
            "*-inl.h",
            "*_testing.h",
        ],
    ),
    implementation_deps = ["//device:fork"],
    deps = [
        ":simd",
        ":simd_integers",
        ":simd_typed",
        "//device/cpu:thread_pool",
        "//ops",
        "//ops/reference",
        "@libraries//:onednn",
    ],
)

cc_test(
    name = "quantization_test",
    size = "small",
    srcs = [
        "instruction_set_testing.h",
        "quantization_test.cc",
    ],
    deps = [
        ":cpu",
        ":simd_integers",
        "//device/cpu",
        "//device/cpu:test_thread_pool",
        "//ops/reference",
        "@libraries//:gtest_main",
        "@libraries//:highway",
    ],
)

cc_test(
    name = "sparse_test",
    size = "small",
    srcs = [
        "instruction_set_testing.h",
        "sparse_test.cc",
    ],
    deps = [
        ":cpu",
        "//device/cpu",
        "//device/cpu:test_thread_pool",
        "//ops/reference",
        "@libraries//:gtest_main",
        "@libraries//:highway",
    ],
)
