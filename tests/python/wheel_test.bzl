"""Tests that run Python with the wheel installed."""

load("//tools:flavors.bzl", "with_nvrtc_sample")

def wheel_test(name, args, data, python = "@peers//:python", simulator = False, **kwargs):
    """Installs the wheel in a new virtual environment of `python`, and runs that with `args`."""
    flavor = "//python:flavor_cuda_sim"
    native.sh_test(
        name = name,
        srcs = ["//tests/python:with_wheel.sh"],
        args = [
            "$(rootpath @python//:python)",
            "$(rootpath {})".format(python),
            "$(rootpath //python:wheel)",
        ] + args,
        data = data + [python, "@python//:python", "//python:wheel"] + ([flavor] if simulator else []),
        env = with_nvrtc_sample({"OPZERO_FLAVOR_PATH": "$(rootpath {})".format(flavor)}) if simulator else {},
        **kwargs
    )
