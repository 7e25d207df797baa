#include "backends/host/compiler/homes.h"

#include <algorithm>
#include <functional>
#include <numeric>
#include <utility>

namespace opzero::host::compiler {
namespace {

using Kind = Home::Kind;

// One linear scan. Where registers run out, the value that ends last is in a slot for its whole
// life.
class Scan {
 public:
  explicit Scan(const Listing& listing)
      : listing_(listing), lines_(listing.lines), uses_(lines_.size()), last_use_(lines_.size()) {
    for (int line = 0; line < std::ssize(lines_); ++line) {
      if (lines_[line].pace != Pace::kEachVector) continue;
      for (const int arg : lines_[line].args) {
        if (arg == kNoLine) continue;
        ++uses_[arg];
        last_use_[arg] = line;
      }
    }
  }

  Homes Run(int vectors) const {
    Homes homes = {.vectors = vectors, .of_lines = std::vector<Home>(lines_.size())};
    for (size_t line = 0; line < lines_.size(); ++line) {
      if (lines_[line].code == Code::kSum) homes.of_lines[line] = {Kind::kRegister, homes.slots++};
    }
    HoldInvariants(homes, AssignGroups(homes, homes.slots));
    for (size_t line = 0; line < lines_.size(); ++line) {
      Home& home = homes.of_lines[line];
      if (home.kind != Kind::kSlot) continue;
      if (lines_[line].code == Code::kConstant) {
        home = {Kind::kConstant, lines_[line].immediate};
      } else {
        home.number = std::exchange(homes.slots, homes.slots + (Varies(line) ? vectors : 1));
      }
    }
    return homes;
  }

  // Roughly, for each vector.
  double Cycles(const Homes& homes) const {
    constexpr double kLatency = 3;
    // Rounds overlap by as many instructions as the processor keeps waiting.
    constexpr double kWaiting = 48;
    std::vector<int> depths(lines_.size());
    double work = 0;
    double moves = 0;
    for (size_t line = 0; line < lines_.size(); ++line) {
      if (!Varies(line)) continue;
      ++work;
      for (const int arg : lines_[line].args) {
        if (arg != kNoLine) depths[line] = std::max(depths[line], depths[arg] + 1);
      }
      const Kind kind = homes.of_lines[line].kind;
      moves += kind == Kind::kSlot ? 2 + uses_[line] : kind == Kind::kStream ? uses_[line] - 1 : 0;
    }
    const double under_way = homes.vectors + kWaiting / (work + 1);
    return std::max((work + moves) / 3, kLatency * std::ranges::max(depths) / under_way);
  }

 private:
  bool Varies(size_t line) const {
    return lines_[line].pace == Pace::kEachVector && !lines_[line].is_output();
  }

  // Not by an output, which may come after a write to the stream.
  bool CanStayInStream(int line) const {
    const int stream = lines_[line].immediate;
    return lines_[line].code == Code::kRead && listing_.element_sizes[stream] == 4 &&
           stream < kAddressRegisters && !lines_[last_use_[line]].is_output();
  }

  Home InMemory(int line) const {
    return CanStayInStream(line) ? Home{Kind::kStream, lines_[line].immediate} : Home();
  }

  // A coefficient that is picked from a table.
  bool CanPass(int line) const {
    return lines_[line].code == Code::kShuffleLanes && uses_[line] == 1 &&
           last_use_[line] == line + 1 && lines_[line + 1].code == Code::kMulAdd;
  }

  // Returns the first register that it left free.
  int AssignGroups(Homes& homes, int first) const {
    std::vector<int> holders((kValueRegisters - first) / homes.vectors, kNoLine);
    int first_free = first;
    for (int line = 0; line < std::ssize(lines_); ++line) {
      if (!Varies(line)) continue;
      Home& home = homes.of_lines[line] = CanPass(line) ? Home{Kind::kPassing} : InMemory(line);
      if (home.kind != Kind::kSlot && uses_[line] == 1) continue;
      // A multiply-add overwrites one of its arguments, so one that ends here has the best group.
      const auto end_of = [&](int holder) { return holder == kNoLine ? 0 : last_use_[holder]; };
      auto group = std::ranges::find(holders, line, end_of);
      if (group == holders.end()) {
        group = std::ranges::find_if(holders, [&](int holder) { return end_of(holder) <= line; });
      }
      if (group == holders.end()) {
        group = std::ranges::max_element(holders, {}, end_of);
        if (end_of(*group) <= last_use_[line]) continue;
        homes.of_lines[*group] = InMemory(*group);
      }
      *group = line;
      home = {Kind::kRegister, first + static_cast<int>(group - holders.begin()) * homes.vectors};
      first_free = std::max(first_free, home.number + homes.vectors);
    }
    return first_free;
  }

  void HoldInvariants(Homes& homes, int first_free) const {
    std::vector<int> order(lines_.size());
    std::iota(order.begin(), order.end(), 0);
    std::erase_if(order, [&](int line) { return Varies(line) || uses_[line] == 0; });
    std::ranges::stable_sort(order, std::greater(), [&](int line) { return uses_[line]; });
    for (const int line : order) {
      if (first_free == kValueRegisters) return;
      homes.of_lines[line] = {Kind::kRegister, first_free++};
    }
  }

  const Listing& listing_;
  const std::vector<Line>& lines_;
  std::vector<int> uses_;  // By lines of pace kEachVector.
  std::vector<int> last_use_;
};

}  // namespace

Homes FindHomes(const Listing& listing) {
  const Scan scan(listing);
  Homes best = scan.Run(4);
  for (const int vectors : {3, 2}) {
    Homes homes = scan.Run(vectors);
    if (scan.Cycles(homes) < scan.Cycles(best)) best = std::move(homes);
  }
  return best;
}

}  // namespace opzero::host::compiler
