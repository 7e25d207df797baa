"""The flavors, and tests that run on several of them."""

load(":unit.bzl", "cc_unit")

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

def flavor_test_deps(flavor):
    """What a test of this flavor links. Without a GPU, Bazel reports a `cuda` one as skipped."""
    return ["//:opzero_" + flavor] + (["@cuda//:gpu"] if flavor == "cuda" else [])

def with_nvrtc_sample(env):
    """A test's environment, in which the real NVRTC sees only a sample of the simulator's kernels."""
    return select({
        Label("//tools:all_nvrtc"): env,
        "//conditions:default": env | {"OPZERO_SIM_NVRTC_SAMPLE": "16"},
    })

def flavor_test(name, srcs, deps = [], env = {}, flavors = FLAVORS.keys(), **kwargs):
    """Compiles a GoogleTest suite once, and links it against each flavor as `name`_FLAVOR.

    programs/`name`_cuda is the `cuda` one as a program, which builds on a machine with no GPU too.

    Args:
      name: What the targets' names start with.
      srcs: The cases.
      deps: What they need, but for the flavor.
      env: The tests' environment.
      flavors: Those to test.
      **kwargs: For each cc_test.
    """
    cc_unit(
        name = name + "_objects",
        testonly = True,
        srcs = srcs,
        alwayslink = True,
        # Tests spend their time compiling, not running.
        copts = ["-Og"],
        deps = deps + ["//api:headers", "@conda//:gtest_main"],
    )
    for flavor in flavors:
        native.cc_test(
            name = "{}_{}".format(name, flavor),
            deps = [name + "_objects"] + flavor_test_deps(flavor),
            env = with_nvrtc_sample(env),
            **kwargs
        )
    if "cuda" in flavors:
        native.cc_binary(
            name = "programs/{}_cuda".format(name),
            testonly = True,
            tags = ["manual"],
            deps = [name + "_objects", "//:opzero_cuda"],
        )
