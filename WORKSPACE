workspace(name = "opzero")

local_repository(
    name = "rules_cc",
    path = "third_party/bazel/rules_cc",
)

load("//third_party:repositories.bzl", "conda_repository", "cuda_repository")

conda_repository(name = "conda")

cuda_repository(name = "cuda")
