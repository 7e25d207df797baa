"""The flavors, and tests that run on several of them."""

# Each flavor's runtime and kernels.
FLAVORS = {
    "host": "//backends/host",
    "cuda": "//backends/cuda",
    "legacy": "//legacy_api",
    "cuda_sim": "//tests/cuda_sim:flavor",
}

def by_flavor(pattern):
    """`pattern`, formatted with the flavor that --config chose; host by default."""
    choices = {Label("//:is_" + flavor): pattern.format(flavor) for flavor in FLAVORS}
    return select(choices | {"//conditions:default": pattern.format("host")})

def flavor_test(name, srcs, deps = [], flavors = FLAVORS.keys(), **kwargs):
    """Compiles a GoogleTest suite once, and links it against each flavor as `name`_FLAVOR."""
    native.cc_library(
        name = name + "_objects",
        testonly = True,
        srcs = srcs,
        alwayslink = True,
        # Tests spend their time compiling, not running.
        copts = ["-O1"],
        deps = deps + ["//api:headers", "@conda//:gtest_main"],
    )
    for flavor in flavors:
        native.cc_test(
            name = "{}_{}".format(name, flavor),
            deps = [name + "_objects", "//:opzero_" + flavor],
            **kwargs
        )
