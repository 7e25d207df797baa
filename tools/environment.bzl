"""Programs from one of tools/environments/, fetched when a target first needs them."""

def fetch_environment(ctx):
    """Installs a repository rule's `environment` if need be.

    Args:
      ctx: The rule's context.

    Returns:
      The environment's folder.
    """
    ctx.watch(ctx.attr.environment)
    result = ctx.execute([Label("//tools:environment.sh"), ctx.attr.environment], timeout = 3600)
    if result.return_code != 0:
        fail(result.stderr)
    prefix = result.stdout.strip()
    ctx.watch(prefix + "/.complete")
    return prefix

def _environment_repository(ctx):
    prefix = fetch_environment(ctx)
    for program in ctx.attr.programs:
        ctx.symlink("{}/bin/{}".format(prefix, program), program)
    ctx.file("BUILD.bazel", "exports_files({})\n".format(ctx.attr.programs))

environment_repository = repository_rule(
    implementation = _environment_repository,
    attrs = {
        "environment": attr.label(mandatory = True),
        "programs": attr.string_list(mandatory = True),
    },
)
