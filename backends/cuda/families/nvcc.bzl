"""CUDA C++ that is compiled ahead of time."""

load("@conda//:paths.bzl", "PREFIX")
load("@cuda//:paths.bzl", "TOOLKIT")

_FLAGS = [
    "-ccbin {}/bin/x86_64-conda-linux-gnu-g++".format(PREFIX),
    "-std=c++20 -O2 -I. -DCCCL_DISABLE_NVTX",
    "-Xcompiler -fPIC,-fvisibility=hidden",
    "--compress-mode=size",
    "-gencode arch=compute_80,code=sm_80",
    "-gencode arch=compute_90,code=sm_90",
    # The driver compiles this PTX for every other GPU.
    "-gencode arch=compute_75,code=compute_75",
]

def nvcc_object(name, src, hdrs):
    """Compiles `src` with the toolkit's nvcc to `name`.pic.o, for a cc_library's srcs."""
    native.genrule(
        name = name,
        srcs = [src] + hdrs,
        outs = [name + ".pic.o"],
        cmd = "{}/bin/nvcc {} -c $(location {}) -o $@".format(TOOLKIT, " ".join(_FLAGS), src),
        target_compatible_with = [] if TOOLKIT else ["@cuda//:missing_toolkit"],
    )
