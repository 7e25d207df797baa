"""A folder of files whose names only the program that writes them knows."""

def _generated_folder(ctx):
    folder = ctx.actions.declare_directory(ctx.attr.folder)
    ctx.actions.run(executable = ctx.executable.writer, arguments = [folder.path], outputs = [folder])
    return DefaultInfo(files = depset([folder]))

generated_folder = rule(
    implementation = _generated_folder,
    attrs = {
        "folder": attr.string(mandatory = True),
        # The writer links the library, which the "exec" configuration would compile a second time.
        "writer": attr.label(executable = True, cfg = "target", mandatory = True),
    },
)
