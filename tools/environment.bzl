"""The Python of one of tools/environments/, fetched when a target first needs it."""

def _python_repository(ctx):
    ctx.watch(ctx.attr.environment)
    result = ctx.execute([Label("//tools:environment.sh"), ctx.attr.environment], timeout = 3600)
    if result.return_code != 0:
        fail(result.stderr)
    prefix = result.stdout.strip()
    ctx.watch(prefix + "/.complete")
    ctx.symlink(prefix + "/bin/python", "python")
    ctx.file("BUILD.bazel", 'exports_files(["python"])\n')

python_repository = repository_rule(
    implementation = _python_repository,
    attrs = {"environment": attr.label(mandatory = True)},
)
