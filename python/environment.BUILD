package(default_visibility = ["//visibility:public"])

exports_files(["python"])

cc_library(
    name = "headers",
    hdrs = glob(["include/**/*.h"]),
    includes = ["include"],
)

# The rest is for the environment that has these two.

cc_library(
    name = "dlpack",
    hdrs = glob(["dlpack/**/*.h"]),
    includes = ["dlpack"],
)

cc_library(
    name = "nanobind_headers",
    hdrs = glob(["nanobind/**/*.h"]),
    includes = [
        "nanobind/ext/robin_map/include",
        "nanobind/include",
    ],
    textual_hdrs = glob([
        "nanobind/**/*.cpp",
        "nanobind/**/*.inl",
    ]),
)

filegroup(
    name = "nanobind_source",
    srcs = ["nanobind/src/nb_combined.cpp"],
)
