#include "backends/host/compiler/recording.h"

#include <algorithm>
#include <functional>

namespace opzero::host::compiler {
namespace {

constinit thread_local Recording* current_recording = nullptr;

}  // namespace

Recording::Recording() { current_recording = this; }
Recording::~Recording() { current_recording = nullptr; }

Vector Recording::Add(Line line) {
  Recording& self = *current_recording;
  std::vector<Line>& lines = self.listing_.lines;
  const auto [entry, is_new] =
      self.known_.try_emplace({line.code, line.immediate, line.args}, lines.size());
  if (!is_new) return {entry->second};
  int depth = 0;
  for (const int arg : line.args) {
    if (arg == kNoLine) continue;
    line.pace = std::max(line.pace, lines[arg].pace);
    depth = std::max(depth, self.depths_[arg] + 1);
  }
  // Only constants lie in the code, so what comes of them is worked out with each row.
  if (line.code != Code::kConstant) line.pace = std::max(line.pace, Pace::kEachRow);
  lines.push_back(line);
  self.depths_.push_back(depth);
  return {entry->second};
}

Vector Recording::Add(const Constant& constant) {
  std::vector<Constant>& constants = current_recording->listing_.constants;
  const auto number = static_cast<int>(std::ranges::find(constants, constant) - constants.begin());
  if (number == std::ssize(constants)) constants.push_back(constant);
  return Add(Line{Code::kConstant, number});
}

Listing Recording::Finish() const {
  Listing finished = {.constants = listing_.constants};
  std::vector<int> copies(listing_.lines.size(), kNoLine);
  std::vector<Line> outputs;
  for (Line line : listing_.lines) {
    if (!line.is_output()) continue;
    line.args[0] = CopyInto(finished, line.args[0], copies);
    outputs.push_back(line);
  }
  finished.lines.insert(finished.lines.end(), outputs.begin(), outputs.end());
  return finished;
}

// The deepest argument comes first, so that the shallow ones are made just before their use.
int Recording::CopyInto(Listing& listing, int line, std::vector<int>& copies) const {
  if (copies[line] != kNoLine) return copies[line];
  Line copy = listing_.lines[line];
  std::array<int, 3> order = copy.args;
  std::ranges::sort(order, std::greater(),
                    [&](int arg) { return arg == kNoLine ? -1 : depths_[arg]; });
  for (const int arg : order) {
    if (arg != kNoLine) CopyInto(listing, arg, copies);
  }
  for (int& arg : copy.args) {
    if (arg != kNoLine) arg = copies[arg];
  }
  listing.lines.push_back(copy);
  return copies[line] = static_cast<int>(listing.lines.size()) - 1;
}

Vector Apply(Code code, Vector a, Vector b, Vector c) {
  return Recording::Add(Line{code, 0, {a.line, b.line, c.line}});
}

Vector ApplyWith(int immediate, Code code, Vector a, Vector b) {
  return Recording::Add(Line{code, immediate, {a.line, b.line, kNoLine}});
}

Vector Splat(float x) {
  Constant constant;
  constant.fill(std::bit_cast<uint32_t>(x));
  return Recording::Add(constant);
}

Vector Pick(const std::array<float, 4>& table, IntegerVector index) {
  const auto twice = std::bit_cast<Constant>(std::array{table, table});
  return Apply(Code::kShuffleLanes, Recording::Add(twice), index.bits);
}

}  // namespace opzero::host::compiler
