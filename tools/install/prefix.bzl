"""The layout of a prefix, whether //:install copies it or the wheel holds it."""

load(":folders.bzl", "assembled_folder")

# Ours, and those that programs written for CANN link against or open.
LIBRARY_NAMES = [
    "libopzero.so",
    "libacl_op_compiler.so",
    "libacl_tdt_channel.so",
    "libascendcl.so",
    "libge_runner.so",
    "libgraph.so",
    "libhccl.so",
    "libhcomm.so",
    "libnnopbase.so",
    "libopapi.so",
]

def prefix(name, flavor):
    assembled_folder(
        name = name,
        contents = {
            "//:LICENSE": "share/licenses/opzero/",
            "//third_party:licenses": "share/licenses/opzero/third_party/",
            "//tools/install:include": "include",
            "//tools/install:lib64_" + flavor: "lib64",
            "//tools/install:set_env.sh": "set_env.sh",
            "//tools/install:share/environment": "share/opzero/",
            "//tools/install:share/opzero.BUILD": "share/opzero/bazel/BUILD.bazel",
            "//tools/install:share/opzero.MODULE": "share/opzero/bazel/MODULE.bazel",
            "//tools/install:share/opzero.pc": "share/pkgconfig/",
            # Under share/, because Debian's CMake does not look in lib64/.
            "//tools/install:share/opzeroConfig.cmake": "share/cmake/opzero/",
            "//tools/install:share/opzeroConfigVersion.cmake": "share/cmake/opzero/",
        } | ({"//tools/install:ucc": "lib64"} if flavor == "host" else {}),
        # A wheel cannot hold an empty folder.
        texts = {
            folder + "/README.opzero": "torch_npu only requires that this folder exists."
            for folder in ["compiler", "opp", "runtime"]
        },
    )
