// Classifies a photo with timm/resnet18.a1_in1k. docs/fused-ops.md is the guide.
#include "examples/resnet18/program.h"

#include <algorithm>
#include <boost/json/parse.hpp>
#include <boost/json/serialize.hpp>
#include <boost/json/value.hpp>
#include <charconv>
#include <chrono>
#include <cmath>
#include <fstream>
#include <iomanip>
#include <numeric>
#include <sstream>

#include "examples/resnet18/files.h"
#include "examples/resnet18/hub.h"
#include "examples/resnet18/network.h"
#include "examples/resnet18/photo.h"

namespace resnet18 {
namespace {

namespace fs = std::filesystem;

constexpr const char* kUsage = R"(usage: resnet18 [OPTIONS] [PHOTO]
Prints the five likeliest classes of a JPEG or PNG, by default a cat's, and the time of a run.
  --model FOLDER  has model.safetensors; without it, timm/resnet18.a1_in1k comes from the hub
  --labels FILE   the classes' names, one a line; without it and --model, they come from the hub
  --side N        the input's height and width, 224 by default
  --repeat N      times N more runs, 5 by default
  --report FILE   writes the input, the logits and the times as JSON
)";

struct UsageError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

struct Options {
  fs::path photo;
  fs::path model;
  fs::path labels;
  fs::path report;
  int side = 224;
  int repeat = 5;
};

int Number(const std::string& option, const std::string& text, int most) {
  int number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || *end != '\0' || number < 1 || number > most) {
    throw UsageError(option + " takes a number from 1 to " + std::to_string(most));
  }
  return number;
}

Options Parse(const std::vector<std::string>& arguments, const fs::path& sample) {
  Options options;
  for (size_t i = 0; i < arguments.size(); ++i) {
    const std::string& word = arguments[i];
    const auto value = [&] {
      if (++i == arguments.size()) throw UsageError(word + " needs a value");
      return arguments[i];
    };
    if (word == "--model") {
      options.model = value();
    } else if (word == "--labels") {
      options.labels = value();
    } else if (word == "--report") {
      options.report = value();
    } else if (word == "--side") {
      options.side = Number(word, value(), 2048);
    } else if (word == "--repeat") {
      options.repeat = Number(word, value(), 1000000);
    } else if (word.starts_with('-') || !options.photo.empty()) {
      throw UsageError("unexpected argument " + word);
    } else {
      options.photo = word;
    }
  }
  if (options.photo.empty()) options.photo = sample;
  return options;
}

std::vector<std::string> NamesInFile(const fs::path& path, size_t classes) {
  std::vector<std::string> names;
  std::istringstream lines(ReadFile(path));
  for (std::string line; std::getline(lines >> std::ws, line);) names.push_back(line);
  if (names.size() != classes) {
    throw FileError(path, "it has " + std::to_string(names.size()) + " lines, but the model has " +
                              std::to_string(classes) + " classes");
  }
  return names;
}

fs::path CheckpointFromHub(std::ostream& log) {
  try {
    return FetchFromHub("timm/resnet18.a1_in1k", "model.safetensors", log);
  } catch (const std::exception& error) {
    throw std::runtime_error(std::string("the weights could not be fetched: ") + error.what() +
                             "\nThis example needs none: ./bazelw run //examples:quickstart");
  }
}

// timm's repository does not name ImageNet's classes. This one does, in the same order.
std::vector<std::string> NamesFromHub(size_t classes, std::ostream& log) {
  try {
    const boost::json::value config =
        boost::json::parse(ReadFile(FetchFromHub("microsoft/resnet-50", "config.json", log)));
    std::vector<std::string> names(classes);
    for (size_t i = 0; i < classes; ++i) {
      names[i] = config.at("id2label").at(std::to_string(i)).as_string();
    }
    return names;
  } catch (const std::exception& error) {
    log << "resnet18: the classes have no names: " << error.what() << '\n';
    return std::vector<std::string>(classes);
  }
}

void PrintLikeliest(const std::vector<float>& logits, const std::vector<std::string>& names,
                    std::ostream& out) {
  std::vector<size_t> order(logits.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](size_t i) { return logits[i]; });
  const auto weight = [&](size_t i) { return std::exp(double{logits[i]} - logits[order[0]]); };
  double total = 0;
  for (const size_t i : order) total += weight(i);
  for (const size_t i : std::span(order).first(std::min<size_t>(order.size(), 5))) {
    out << std::setw(6) << 100 * weight(i) / total << "%  class " << std::setw(3) << i << "  "
        << names[i] << '\n';
  }
}

// In order of length.
std::vector<double> TimeRuns(const Network& network, const std::vector<float>& input, int count) {
  std::vector<double> seconds(count);
  for (double& length : seconds) {
    const auto start = std::chrono::steady_clock::now();
    network.Run(input);
    length = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  }
  std::ranges::sort(seconds);
  return seconds;
}

void Classify(const Options& options, std::ostream& out, std::ostream& log) {
  const std::vector<float> input = Preprocess(ReadPhoto(options.photo), options.side);
  example::Check(aclrtSetDevice(0));
  const fs::path checkpoint =
      options.model.empty() ? CheckpointFromHub(log) : options.model / "model.safetensors";
  const Network network(Checkpoint(checkpoint), options.side);
  std::vector<std::string> names(network.classes());
  if (!options.labels.empty()) {
    names = NamesInFile(options.labels, names.size());
  } else if (options.model.empty()) {
    names = NamesFromHub(names.size(), log);
  }

  const std::vector<float> logits = network.Run(input);
  if (!example::FlavorComputes()) {
    out << "Every call was accepted, but this flavor computes nothing.\n";
    return;
  }
  if (!std::ranges::all_of(logits, [](float logit) { return std::isfinite(logit); })) {
    throw FileError(checkpoint, "it is damaged: its weights give a NaN or an infinity");
  }
  out << std::fixed << std::setprecision(2);
  out << "ResNet-18 on " << options.photo.filename().string() << ":\n";
  PrintLikeliest(logits, names, out);
  const std::vector<double> seconds = TimeRuns(network, input, options.repeat);
  out << network.launch_count() << " launches, " << 1e3 * seconds[seconds.size() / 2] << " ms on "
      << opzGetFlavor() << " (the median of " << seconds.size() << ")\n";
  if (options.report.empty()) return;
  const auto list = [](const auto& values) {
    return boost::json::array(values.begin(), values.end());
  };
  std::ofstream report(options.report);
  report << boost::json::object{{"flavor", opzGetFlavor()},
                                {"checkpoint", fs::absolute(checkpoint).string()},
                                {"input", list(input)},
                                {"logits", list(logits)},
                                {"seconds", list(seconds)}};
  if (!report.flush()) throw FileError(options.report, "it cannot be written");
}

}  // namespace

int Main(const std::vector<std::string>& arguments, const fs::path& sample, std::ostream& out,
         std::ostream& log) {
  if (std::ranges::count(arguments, "--help") != 0) {
    out << kUsage;
    return 0;
  }
  try {
    Classify(Parse(arguments, sample), out, log);
    return 0;
  } catch (const UsageError& error) {
    log << "resnet18: " << error.what() << '\n' << kUsage;
    return 2;
  } catch (const std::exception& error) {
    log << "resnet18: " << error.what() << '\n';
    return 1;
  }
}

}  // namespace resnet18
