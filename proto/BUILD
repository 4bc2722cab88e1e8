package(default_visibility = ["//:proto_users"])

exports_files(["program.proto"])

genrule(
    name = "generate",
    srcs = ["program.proto"],
    outs = [
        "program.pb.cc",
        "program.pb.h",
    ],
    cmd = "$(location @libraries//:protoc) --cpp_out=$(GENDIR) $<",
    tools = ["@libraries//:protoc"],
)

cc_library(
    name = "program",
    srcs = ["program.pb.cc"],
    hdrs = ["program.pb.h"],
    deps = ["@libraries//:protobuf"],
)
