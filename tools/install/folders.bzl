"""Rules for the folders that leave the checkout."""

load("@conda//:paths.bzl", "PREFIX")
load("@cuda//:paths.bzl", "TOOLKIT")

def _relocatable_folder(ctx):
    folder = ctx.actions.declare_directory(ctx.label.name)
    binaries = [target[DefaultInfo].files_to_run.executable for target in ctx.attr.binaries]
    ctx.actions.run(
        executable = ctx.file._carry,
        arguments = [PREFIX, TOOLKIT, ctx.file._bridge.path, folder.path] + [binary.path for binary in binaries],
        inputs = binaries + [ctx.file._bridge],
        outputs = [folder],
        use_default_shell_env = True,
    )
    return DefaultInfo(files = depset([folder]), runfiles = ctx.runfiles([folder]))

relocatable_folder = rule(
    doc = "Programs or shared libraries, stripped, with the libraries that they need.",
    implementation = _relocatable_folder,
    attrs = {
        "binaries": attr.label_list(mandatory = True),
        "_bridge": attr.label(default = ":libopzero-stdc++.so.6", allow_single_file = True),
        "_carry": attr.label(default = ":carry.sh", allow_single_file = True),
    },
)

# Where Bazel links the headers of a target that changes their prefix.
_VIRTUAL = "/_virtual_includes/"

def _include_folder(ctx):
    folder = ctx.actions.declare_directory(ctx.label.name)
    headers = ctx.attr.library[CcInfo].compilation_context.headers.to_list()
    moved = [(header.owner.package, header.basename) for header in headers if _VIRTUAL in header.path]
    commands = ["set -e"]
    for header in headers:
        if header.is_directory:
            name = header.basename
        elif _VIRTUAL in header.path:
            name = header.path.split(_VIRTUAL)[1].split("/", 1)[1]
        elif (header.owner.package, header.basename) in moved:
            continue
        else:
            name = header.short_path
        target = "{}/{}".format(folder.path, name)
        commands.append("mkdir -p " + target.rpartition("/")[0])
        commands.append("cp -RL --no-preserve=mode {} {}".format(header.path, target))
    ctx.actions.run_shell(command = "\n".join(commands), inputs = headers, outputs = [folder])
    return DefaultInfo(files = depset([folder]), runfiles = ctx.runfiles([folder]))

include_folder = rule(
    doc = "A library's headers, each under the name by which it is included.",
    implementation = _include_folder,
    attrs = {"library": attr.label(mandatory = True, providers = [CcInfo])},
)

def _template_folder(ctx):
    folder = ctx.actions.declare_directory(ctx.label.name)
    commands = ["set -e"] + [
        "sed s/@VERSION@/{}/ {} | install -D /dev/stdin {}/{}".format(
            ctx.attr.version,
            template.files.to_list()[0].path,
            folder.path,
            name,
        )
        for template, name in ctx.attr.templates.items()
    ]
    ctx.actions.run_shell(command = "\n".join(commands), inputs = ctx.files.templates, outputs = [folder])
    return DefaultInfo(files = depset([folder]), runfiles = ctx.runfiles([folder]))

template_folder = rule(
    doc = "Files with the version filled in, each under the path that it maps to.",
    implementation = _template_folder,
    attrs = {
        "templates": attr.label_keyed_string_dict(allow_files = True, mandatory = True),
        "version": attr.string(mandatory = True),
    },
)
