load("//devtools:joined.bzl", "joined_cc_library")

package(default_visibility = ["//:report_users"])

# What a session needs to describe its plans and runs.
joined_cc_library(
    name = "report",
    srcs = [
        "plan_text.cc",
        "plan_view.cc",
        "profiler.cc",
        "trace_recorder.cc",
        "waits.cc",
        "waits.h",
    ],
    hdrs = [
        "inspection.h",
        "plan_text.h",
        "plan_view.h",
        "profiler.h",
        "trace_recorder.h",
    ],
    deps = [
        "//device:printable",
        "//device:trace",
        "//executor:timeline",
    ],
)

# What the CLI and Python make of those descriptions.
joined_cc_library(
    name = "files",
    srcs = [
        "dot.cc",
        "html.cc",
        "profile_text.cc",
        "report_file.cc",
        "trace_json.cc",
    ],
    hdrs = [
        "dot.h",
        "html.h",
        "inspection_json.h",
        "json_text.h",
        "profile_text.h",
        "report_file.h",
        "trace_json.h",
    ],
    deps = [
        ":report",
        "//formats:files",
        "//report/viewer",
        "@libraries//:json",
    ],
)
