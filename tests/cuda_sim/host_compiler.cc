#include "tests/cuda_sim/host_compiler.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdlib>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "tests/cuda_sim/files.h"

namespace opzero::cuda_sim {
namespace {

namespace fs = std::filesystem;

// Each joins a source's headers, in place of any with its name.
constexpr auto kOwnHeaders = std::to_array<std::pair<const char*, const char*>>({
#include "tests/cuda_sim/own_headers.inc"
});

constexpr std::array kFlags = {
    "-c", "-pipe", "-w", "-nostdinc", "-std=c++20", "-O1", "-ffp-contract=off", "-fno-math-errno",
    "-fno-builtin", "-fno-exceptions", "-fno-rtti",
    // For access_checks.cc.
    "-fsanitize=thread,alignment,bounds",
    // For module.cc: only absolute relocations, and a section for each shared array.
    "-fno-pic", "-mcmodel=large", "-fno-asynchronous-unwind-tables", "-fdata-sections",
    "-fno-stack-protector",
    // A frame must not step over the guard of its fiber's stack.
    "-fstack-clash-protection"};

fs::path FindCompiler() {
  const std::string chosen = Environment("OPZERO_SIM_CXX");
  const std::vector<std::string> names =
      chosen.empty() ? std::vector<std::string>{"c++", "g++", "clang++"} : std::vector{chosen};
  const std::string search = Environment("PATH");
  const std::vector<std::string> folders =
      absl::StrSplit(search.empty() ? "/usr/bin:/bin" : search, ':');
  for (const std::string& name : names) {
    for (const std::string& folder : folders) {
      // An absolute name replaces the folder.
      fs::path path = fs::path(folder) / name;
      if (access(path.c_str(), X_OK) == 0) return path;
    }
  }
  throw CompileError(absl::StrCat("the CUDA simulator needs a host C++ compiler, but cannot find ",
                                  names.front(), " (set PATH or OPZERO_SIM_CXX)"));
}

std::string Identity(const fs::path& compiler) {
  std::error_code error;
  return absl::StrCat(fs::canonical(compiler, error).string(), " ", fs::file_size(compiler, error),
                      " ", fs::last_write_time(compiler, error).time_since_epoch().count());
}

// The position of the bracket that closes the one at `open`.
size_t ClosingBracket(std::string_view text, size_t open) {
  int depth = 0;
  for (size_t at = open; at < text.size(); ++at) {
    if (text[at] == '(') ++depth;
    if (text[at] == ')' && --depth == 0) return at;
  }
  return std::string_view::npos;
}

// Appends a SIM_ENTRY for each `__global__ void [__launch_bounds__(...)] NAME(` outside a comment.
void AppendEntries(std::string_view text, std::string& entries) {
  constexpr std::string_view kKernel = "__global__";
  constexpr std::string_view kBounds = "__launch_bounds__";
  for (size_t at = text.find(kKernel); at != std::string_view::npos;
       at = text.find(kKernel, at + 1)) {
    const size_t line = text.rfind('\n', at) + 1;
    if (absl::StrContains(text.substr(line, at - line), "//")) continue;
    std::string_view bounds;
    for (size_t open = text.find('(', at); open != std::string_view::npos;
         open = text.find('(', open)) {
      const std::string_view head = absl::StripTrailingAsciiWhitespace(text.substr(0, open));
      const std::string_view word = head.substr(head.find_last_of(" \t\n)") + 1);
      if (word != kBounds) {
        absl::StrAppend(&entries, "SIM_ENTRY(", word, ", ", bounds, ")\n");
        break;
      }
      const size_t close = ClosingBracket(text, open);
      bounds = text.substr(open + 1, close - open - 1);
      open = close;
    }
  }
}

// Turns what NVRTC was given into what the host compiler is given.
void AdaptToHost(Source& source, int architecture) {
  std::erase_if(source.options, [](const std::string& option) {
    return !option.starts_with("-D") && !option.starts_with("-U");
  });
  for (const auto& [name, text] : kOwnHeaders) source.headers.erase(name);
  std::string entries;
  bool reads_architecture = false;
  const auto scan = [&](std::string_view text) {
    AppendEntries(text, entries);
    reads_architecture |= absl::StrContains(text, "__CUDA_ARCH__");
  };
  scan(source.text);
  for (const auto& [name, text] : source.headers) scan(text);
  // Otherwise one object serves both devices.
  if (reads_architecture)
    source.options.push_back(absl::StrCat("-D__CUDA_ARCH__=", architecture, 0));
  absl::StrAppend(&source.text, "\n", entries);
}

// Its messages go to the file "log" in `folder`.
bool RunCompiler(std::vector<std::string> command, const fs::path& folder) {
  std::vector<char*> arguments;
  arguments.reserve(command.size() + 1);
  for (std::string& word : command) arguments.push_back(word.data());
  arguments.push_back(nullptr);

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  const absl::Cleanup destroy = [&] { posix_spawn_file_actions_destroy(&actions); };
  const fs::path log = folder / "log";
  posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, log.c_str(), O_WRONLY | O_CREAT,
                                   S_IRUSR | S_IWUSR);
  pid_t child = 0;
  if (posix_spawn(&child, arguments[0], &actions, nullptr, arguments.data(), environ) != 0) {
    throw CompileError(absl::StrCat("cannot start ", command[0]));
  }
  // The status stays 0 in a program that ignores SIGCHLD; the output then tells.
  int status = 0;
  while (waitpid(child, &status, 0) < 0 && errno == EINTR) {
  }
  return status == 0;
}

std::string Compile(const Source& source, const fs::path& compiler) {
  std::error_code error;
  std::string pattern = fs::temp_directory_path(error) / "opzero-sim-XXXXXX";
  if (mkdtemp(pattern.data()) == nullptr) throw CompileError("cannot create " + pattern);
  const fs::path folder = pattern;
  const absl::Cleanup remove = [&] { fs::remove_all(folder, error); };
  const auto write = [&](const fs::path& name, std::string_view text) {
    const fs::path path = folder / name;
    fs::create_directories(path.parent_path(), error);
    if (!WriteFile(path, text)) throw CompileError("cannot write " + path.string());
    return path;
  };

  for (const auto& [name, text] : kOwnHeaders) write(fs::path("include") / name, text);
  for (const auto& [name, text] : source.headers) {
    const fs::path relative = fs::path(name).lexically_normal();
    if (relative.is_absolute() || relative.string().starts_with("..")) {
      throw CompileError("the simulator takes only relative header names, not " + name);
    }
    write("include" / relative, text);
  }
  std::vector<std::string> command = {compiler,
                                      write("kernel.cc", source.text),
                                      "-include",
                                      "opzero/builtins.cuh",
                                      "-I" + (folder / "include").string(),
                                      "-o" + (folder / "kernel.o").string()};
  command.insert(command.end(), kFlags.begin(), kFlags.end());
  command.insert(command.end(), source.options.begin(), source.options.end());
  const bool succeeded = RunCompiler(std::move(command), folder);
  std::string object = ReadFile(folder / "kernel.o");
  if (!succeeded || object.empty()) {
    throw CompileError(absl::StrCat(compiler.string(), " failed:\n", ReadFile(folder / "log")));
  }
  return object;
}

}  // namespace

Digest HostRecipe() {
  Digest digest;
  for (const auto& [name, text] : kOwnHeaders) digest.Add(text);
  for (const char* flag : kFlags) digest.Add(flag);
  return digest;
}

std::string CompileForHost(Source source, int architecture, const CompileCache& cache) {
  const fs::path compiler = FindCompiler();
  AdaptToHost(source, architecture);
  const Digest key = source.Hash().Add(HostRecipe().Hex()).Add(Identity(compiler));
  if (std::optional<std::string> object = cache.Find(key)) return *std::move(object);
  std::string object = Compile(source, compiler);
  cache.Store(key, object);
  return object;
}

}  // namespace opzero::cuda_sim
