workspace(name = "opzero")

local_repository(
    name = "rules_cc",
    path = "third_party/bazel/rules_cc",
)

load("//third_party:repositories.bzl", "conda_repository", "cuda_repository")
load("//tools:environment.bzl", "environment_repository")

conda_repository(name = "conda")

cuda_repository(name = "cuda")

environment_repository(
    name = "onnx",
    environment = "//tools:environments/onnx.yml",
    programs = ["python"],
)

environment_repository(
    name = "builders",
    environment = "//tools:environments/builders.yml",
    programs = [
        "cmake",
        "ninja",
        "pkgconf",
    ],
)
