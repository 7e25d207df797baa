"""Rules for the folders that leave the checkout."""

load("@conda//:paths.bzl", "PREFIX")
load("@cuda//:paths.bzl", "TOOLKIT")
load("//tools:version.bzl", "VERSION")

def _relocatable_folder(ctx):
    folder = ctx.actions.declare_directory(ctx.label.name)
    binaries = [target[DefaultInfo].files_to_run.executable for target in ctx.attr.binaries]
    commands = [[ctx.file._carry.path, PREFIX, TOOLKIT, ctx.file._bridge.path, folder.path] + [binary.path for binary in binaries]]
    if ctx.attr.names:
        commands.append([ctx.file._add_names.path, PREFIX, folder.path + "/" + binaries[0].basename] + ctx.attr.names)
    ctx.actions.run_shell(
        command = " && ".join([" ".join(["'{}'".format(word) for word in command]) for command in commands]),
        inputs = binaries + [ctx.file._add_names, ctx.file._bridge, ctx.file._carry],
        outputs = [folder],
        use_default_shell_env = True,
    )
    return DefaultInfo(files = depset([folder]), runfiles = ctx.runfiles([folder]))

relocatable_folder = rule(
    doc = "Programs or shared libraries, stripped, with the libraries that they need.",
    implementation = _relocatable_folder,
    attrs = {
        "binaries": attr.label_list(mandatory = True),
        "names": attr.string_list(doc = "More names for the first binary."),
        "_add_names": attr.label(default = ":add_names.sh", allow_single_file = True),
        "_bridge": attr.label(default = ":libopzero-stdc++.so.6", allow_single_file = True),
        "_carry": attr.label(default = ":carry.sh", allow_single_file = True),
    },
)

def _ucc_folder(ctx):
    folder = ctx.actions.declare_directory(ctx.label.name)
    ctx.actions.run(
        executable = ctx.file._carry,
        arguments = [PREFIX, folder.path, ctx.files._settings[0].path] + [file.path for file in ctx.files._libraries],
        inputs = ctx.files._libraries + ctx.files._settings,
        outputs = [folder],
        use_default_shell_env = True,
    )
    return DefaultInfo(files = depset([folder]), runfiles = ctx.runfiles([folder]))

ucc_folder = rule(
    doc = "The host flavor's engine for collectives, as it lies in lib64.",
    implementation = _ucc_folder,
    attrs = {
        "_carry": attr.label(default = ":carry_ucc.sh", allow_single_file = True),
        "_libraries": attr.label(default = "@ucc//:libraries"),
        "_settings": attr.label_list(default = [":share/ucx.conf", ":share/ucc.conf"], allow_files = True),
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

def _assembled_folder(ctx):
    folder = ctx.actions.declare_directory(ctx.label.name)
    commands = ["set -e"]
    for target, place in ctx.attr.contents.items():
        for file in target.files.to_list():
            path = "{}/{}{}".format(folder.path, place, file.basename if place.endswith("/") else "")
            commands.append("mkdir -p " + path.rpartition("/")[0])
            if file.is_directory:
                commands.append("cp -RLT --no-preserve=mode {} {}".format(file.path, path))
            else:
                commands.append("sed s/@VERSION@/{}/ {} > {}".format(VERSION, file.path, path))
    for place, text in ctx.attr.texts.items():
        commands.append("echo '{}' | install -D /dev/stdin {}/{}".format(text, folder.path, place))
    ctx.actions.run_shell(command = "\n".join(commands), inputs = ctx.files.contents, outputs = [folder])
    return DefaultInfo(files = depset([folder]), runfiles = ctx.runfiles([folder]))

assembled_folder = rule(
    doc = "Folders, and files with the version filled in, each at its path or under one that ends in a slash.",
    implementation = _assembled_folder,
    attrs = {
        "contents": attr.label_keyed_string_dict(allow_files = True, mandatory = True),
        "texts": attr.string_dict(doc = "Files of one line, by path."),
    },
)
