"""Compiles a library as one translation unit.

A source file here has about a hundred lines, and includes a thousand times as many. So names that
are local to a file must differ within a library.
"""

def _unit_source(ctx):
    source = ctx.actions.declare_file(ctx.label.name + ".cc")
    lines = ['#include "{}"\n'.format(file.short_path) for file in ctx.files.srcs]
    ctx.actions.write(source, "".join(lines))
    return [DefaultInfo(files = depset([source]))]

unit_source = rule(_unit_source, attrs = {"srcs": attr.label_list(allow_files = True)})

def cc_unit(name, srcs, apart = [], copts = [], implementation_deps = [], **kwargs):
    """A cc_library whose .cc files are compiled together.

    Args:
      name: The library's.
      srcs: Its files.
      apart: Those of them to compile alone, such as Highway's, which include themselves.
      copts: As for cc_library.
      implementation_deps: As for cc_library.
      **kwargs: For cc_library.
    """
    joined = [file for file in srcs if file.endswith(".cc") and file not in apart]
    unit_source(name = name + "_unit", srcs = joined, testonly = kwargs.get("testonly"))
    native.cc_library(name = name + "_files", textual_hdrs = joined)
    native.cc_library(
        name = name,
        srcs = [name + "_unit"] + [file for file in srcs if file not in joined],
        implementation_deps = implementation_deps + [name + "_files"],
        # GCC takes an included file for a header.
        copts = copts + ["-Wno-subobject-linkage"],
        linkstatic = True,
        **kwargs
    )
