"""A Python from one of tools/environments/, with the headers that an extension needs."""

load("//tools:environment.bzl", "fetch_environment")

def _python_repository(ctx):
    prefix = fetch_environment(ctx)
    for name, path in {
        "dlpack/dlpack": "include/dlpack",
        "include": "include/python{}",
        "nanobind": "lib/python{}/site-packages/nanobind",
        "python": "bin/python",
    }.items():
        target = ctx.path("{}/{}".format(prefix, path.format(ctx.attr.version)))
        if target.exists:
            ctx.symlink(target, name)
    ctx.symlink(Label("//python:environment.BUILD"), "BUILD.bazel")

python_repository = repository_rule(
    implementation = _python_repository,
    attrs = {
        "environment": attr.label(mandatory = True),
        "version": attr.string(mandatory = True),
    },
)
