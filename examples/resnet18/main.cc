#include <unistd.h>

#include <cstdlib>
#include <iostream>

#include "examples/resnet18/program.h"

int main(int argc, char** argv) {
  // `bazel run` starts a program beside its data, rather than where its paths were typed.
  const std::filesystem::path sample = std::filesystem::absolute("examples/resnet18/cat.jpg");
  const char* typed_in = std::getenv("BUILD_WORKING_DIRECTORY");  // NOLINT(concurrency-mt-unsafe)
  if (typed_in != nullptr && chdir(typed_in) != 0) std::cerr << "cannot enter " << typed_in << '\n';
  return resnet18::Main({argv + 1, argv + argc}, sample, std::cout, std::cerr);
}
