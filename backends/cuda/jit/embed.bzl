"""Kernel text as C++ data."""

def embed_headers(name, srcs):
    """Writes `name`.inc: a cuda::Header initialiser for each file, named "opzero/FILE"."""
    native.genrule(
        name = name,
        srcs = srcs,
        outs = [name + ".inc"],
        cmd = """for file in $(SRCS); do
            printf '{"opzero/%s", R"kernel_text(' "$${file##*/}"
            cat "$$file"
            echo ')kernel_text"},'
        done > $@""",
    )
