// Usage: finish_graphs ARCHITECTURE <LOG
// Has the real cuDNN finish a plan for each attention graph in a debug log, and prints their
// counts.
#include <exception>
#include <iostream>
#include <set>
#include <string>

#include "backends/cuda/attention/plan.h"
#include "backends/cuda/libraries/described_device.h"
#include "opdev/error.h"

namespace opzero::cuda::attention {
namespace {

std::string DescriptionOf(int architecture) {
  const libraries::CudnnDescriptor device =
      libraries::DescribedDevice(architecture).description.value();
  const auto read = [&](int64_t room, char* text) {
    return device.GetArray(CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION, CUDNN_TYPE_CHAR, room, text);
  };
  std::string text(read(0, nullptr), '\0');
  read(std::ssize(text), text.data());
  return text;
}

std::set<AttentionGraph> GraphsIn(std::istream& log) {
  std::set<AttentionGraph> graphs;
  for (std::string line; std::getline(log, line);) {
    const size_t found = line.find(kGraphInLog);
    if (found == std::string::npos) continue;
    graphs.insert(AttentionGraph::Parse(line.substr(found + kGraphInLog.size())));
  }
  return graphs;
}

bool FinishAll(int architecture) {
  const auto planner = AttentionPlanner::For({architecture, nullptr, DescriptionOf(architecture)});
  int forward = 0;
  int backward = 0;
  int paged = 0;
  int refused = 0;
  for (const AttentionGraph& graph : GraphsIn(std::cin)) {
    try {
      planner->Plan(graph);
      ++(graph.is_backward() ? backward : graph.has(kPages) ? paged : forward);
    } catch (const op::Error& error) {
      std::cout << "refused: " << graph.ToString() << '\n' << error.what() << '\n';
      ++refused;
    }
  }
  std::cout << "sm_" << architecture << ": " << forward << " forward, " << paged << " paged, "
            << backward << " backward, " << refused << " refused\n";
  return refused == 0 && forward > 0 && backward > 0 && paged > 0;
}

}  // namespace
}  // namespace opzero::cuda::attention

int main(int argc, char** argv) try {
  return argc == 2 && opzero::cuda::attention::FinishAll(std::stoi(argv[1])) ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
