workspace(name = "opzero")

local_repository(
    name = "rules_cc",
    path = "third_party/bazel/rules_cc",
)

load("//third_party:repositories.bzl", "conda_repository", "cuda_repository")
load("//tools:environment.bzl", "python_repository")

conda_repository(name = "conda")

cuda_repository(name = "cuda")

python_repository(
    name = "onnx",
    environment = "//tools:environments/onnx.yml",
)
