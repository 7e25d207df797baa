# The library finds what it needs beside itself, so it is linked where it lies, rather than through
# one of Bazel's links to it.
genrule(
    name = "link_flags",
    srcs = ["libopzero.so"],
    outs = ["link_flags.txt"],
    cmd = """folder=$$(dirname "$$(realpath $<)")
        printf '"%s"\\n' "$$folder/libopzero.so" -rpath "$$folder" > $@""",
    tags = ["no-cache"],
)

cc_library(
    name = "opzero",
    hdrs = glob(["include/**"]),
    additional_linker_inputs = [":link_flags"],
    includes = ["include"],
    linkopts = ["-Wl,@$(location :link_flags)"],
    visibility = ["//visibility:public"],
)
