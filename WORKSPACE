workspace(name = "plait")

load("//third_party:cuda.bzl", "cuda")
load("//third_party:layout.bzl", "layout")
load("//third_party:libraries.bzl", "libraries")
load("//third_party:python.bzl", "python")

# Bazel's built-in tools load these three. The stand-ins spare a download.
local_repository(
    name = "bazel_skylib",
    path = "third_party/bazel_skylib",
)

local_repository(
    name = "rules_cc",
    path = "third_party/rules_cc",
)

local_repository(
    name = "rules_python",
    path = "third_party/rules_python",
)

cuda(name = "cuda")

layout(name = "layout")

libraries(name = "libraries")

python(name = "python")

register_toolchains("@libraries//:toolchain")
