workspace(name = "opzero")

local_repository(
    name = "rules_cc",
    path = "third_party/bazel/rules_cc",
)

load("//python:repository.bzl", "python_repository")
load("//third_party:repositories.bzl", "conda_repository", "cuda_repository", "cudnn_frontend_repository", "ucc_repository")
load("//tools:environment.bzl", "environment_repository")

conda_repository(name = "conda")

cuda_repository(name = "cuda")

cudnn_frontend_repository(
    name = "cudnn_frontend",
    environment = "//tools:environments/cudnn_frontend.yml",
)

ucc_repository(
    name = "ucc",
    environment = "//tools:environments/ucc.yml",
)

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
        "python",
    ],
)

environment_repository(
    name = "peers",
    environment = "//tools:environments/peers.yml",
    programs = ["python"],
)

environment_repository(
    name = "torch_npu",
    environment = "//tools:environments/torch_npu.yml",
    programs = ["python"],
)

python_repository(
    name = "python",
    environment = "//tools:environments/python.yml",
    version = "3.12",
)

python_repository(
    name = "python311",
    environment = "//tools:environments/python311.yml",
    version = "3.11",
)
