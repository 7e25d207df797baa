#include "backends/host/fused/routines.h"

#include <algorithm>
#include <utility>

namespace opzero::host {
namespace {

using op::DataType;
using op::Primitive;

// For one list of steps.
class RoutineFormer {
 public:
  // `uses` counts those of each value, here or elsewhere. Routines are numbered from `count` on.
  RoutineFormer(const std::vector<Node>& nodes, Tier tier, std::vector<int> uses, int32_t& count)
      : nodes_(nodes), tier_(tier), uses_(std::move(uses)), count_(count) {}

  // A step that cannot join the open routine goes before it if it can, and otherwise closes it.
  std::vector<Step> Run(std::vector<Step> steps) && {
    std::ranges::stable_partition(
        steps, [](const Step& step) { return step.action != Action::kAccumulate; });
    for (Step& step : steps) {
      if (CanCompile(step) && IsFull()) Close();
      if (CanCompile(step) || CanSum(step)) {
        open_.push_back(std::move(step));
        continue;
      }
      if (std::ranges::any_of(step.args, [&](int32_t arg) { return IsOpen(arg); })) Close();
      done_.push_back(std::move(step));
    }
    Close();
    return std::move(done_);
  }

 private:
  const Node& NodeOf(int32_t value) const { return nodes_[value % nodes_.size()]; }

  bool IsOpen(int32_t value) const {
    return std::ranges::find(open_, value, &Step::value) != open_.end();
  }

  // Whether it is float32 arithmetic, with any conversions that were merged into it.
  static bool Converts(const Node& node) {
    return !op::IsConversion(node.primitive) && node.primitive != Primitive::kSelect;
  }

  static DataType Inner(const Node& node, DataType dtype) {
    return Converts(node) && op::kHalfTypes.Contains(dtype) ? DataType::kFloat32 : dtype;
  }

  bool CanCompile(const Step& step) const {
    if (step.action != Action::kLoop) return false;
    const Node& node = NodeOf(step.value);
    const DataType in = NodeOf(step.args[step.loop.arity - 1]).dtype;
    return CompiledLoop::Takes(node.primitive, Inner(node, node.dtype), Inner(node, in));
  }

  bool CanSum(const Step& step) const {
    const Node& node = NodeOf(step.value);
    return tier_ == Tier::kSumming && step.action == Action::kAccumulate &&
           node.primitive == Primitive::kAdd && node.dtype == DataType::kFloat32 &&
           IsOpen(step.args[0]) && Inputs().size() + Results().size() < kMostStreams &&
           std::ranges::count(open_, Action::kAccumulate, &Step::action) < kMostSums;
  }

  // The code is to fit the processor's cache of instructions.
  bool IsFull() const {
    constexpr int kMostCost = 96;
    int cost = 0;
    for (const Step& step : open_) cost += CostOf(NodeOf(step.value));
    constexpr size_t kMostStreamsOfStep = 4;
    return cost >= kMostCost ||
           Inputs().size() + Results().size() + kMostStreamsOfStep > kMostStreams;
  }

  std::vector<int32_t> Inputs() const {
    std::vector<int32_t> inputs;
    for (const Step& step : open_) {
      ForEachArgument(step, [&](int32_t arg) {
        if (!IsOpen(arg) && std::ranges::count(inputs, arg) == 0) inputs.push_back(arg);
      });
    }
    return inputs;
  }

  std::vector<const Step*> Results() const {
    std::vector<const Step*> results;
    for (const Step& step : open_) {
      int inner_uses = 0;
      for (const Step& user : open_) inner_uses += std::ranges::count(user.args, step.value);
      if (step.kept || step.slot != kNoSlot || inner_uses < uses_[step.value]) {
        results.push_back(&step);
      }
    }
    return results;
  }

  void Close() {
    if (open_.empty()) return;
    Routine routine = {.number = count_++, .is_one_step = open_.size() == 1};
    for (const int32_t value : Inputs()) {
      const Node& node = NodeOf(value);
      const bool is_spread = std::cmp_greater_equal(value, nodes_.size());
      const bool is_uniform = node.level == Level::kUniform;
      const bool is_load = node.opcode == Opcode::kLoad && node.level == Level::kElement;
      routine.inputs.push_back({.value = value,
                                .size = op::SizeOf(node.dtype),
                                .level = is_spread    ? Level::kRow
                                         : is_uniform ? Level::kUniform
                                                      : Level::kElement,
                                .slot = is_load ? node.slot : kNoSlot});
    }
    // Scalars come last, since only the first streams have their addresses in registers.
    std::ranges::stable_sort(routine.inputs, std::greater(), &Routine::Input::level);
    for (const Step* step : Results()) {
      const DataType dtype = NodeOf(step->value).dtype;
      routine.results.push_back(*step);
      routine.results.back().copy = FindLoop({Primitive::kCast, dtype, {dtype}});
    }
    routine.formula = FormulaOf(routine);
    Step whole = {.action = Action::kRoutine, .value = open_.back().value};
    for (const Step& step : open_) whole.cost += CostOf(NodeOf(step.value));
    whole.routine = std::move(routine);
    done_.push_back(std::move(whole));
    open_.clear();
  }

  // Its first instructions load the inputs. The results have the first slots, and those the rest.
  Program FormulaOf(const Routine& routine) const {
    Program formula = {.access_count = static_cast<int32_t>(routine.results.size())};
    const auto add = [&](Opcode opcode, DataType dtype, Primitive primitive,
                         const std::array<int32_t, 3>& args, int32_t slot = 0) {
      formula.instructions.push_back(
          {opcode, dtype, Level::kElement, primitive, false, 0, slot, args});
      return static_cast<int32_t>(formula.instructions.size() - 1);
    };
    const auto cast = [&](int32_t value, DataType dtype) {
      if (formula.instructions[value].dtype == dtype) return value;
      return add(Opcode::kApply, dtype, Primitive::kCast, {value, kNoValue, kNoValue});
    };
    std::vector<int32_t> images(uses_.size());
    for (const Routine::Input& input : routine.inputs) {
      images[input.value] = add(Opcode::kLoad, NodeOf(input.value).dtype, Primitive::kCast,
                                {kNoValue, kNoValue, kNoValue}, formula.access_count++);
    }
    for (const Step& step : open_) {
      const Node& node = NodeOf(step.value);
      std::array<int32_t, 3> args = step.args;
      for (int32_t& arg : args) {
        if (arg != kNoValue) arg = cast(images[arg], Inner(node, NodeOf(arg).dtype));
      }
      if (step.action == Action::kAccumulate) {
        images[step.value] = !node.of_squares ? args[0]
                                              : add(Opcode::kApply, node.dtype, Primitive::kMul,
                                                    {args[0], args[0], kNoValue});
        continue;
      }
      const int32_t term = node.then_add ? std::exchange(args[2], kNoValue) : kNoValue;
      const DataType dtype = Inner(node, node.dtype);
      int32_t value = add(Opcode::kApply, dtype, node.primitive, args,
                          node.of_non_positive ? kNeverPositive : 0);
      if (node.then_add)
        value = add(Opcode::kApply, dtype, Primitive::kAdd, {value, term, kNoValue});
      images[step.value] = cast(value, node.dtype);
    }
    for (int32_t slot = 0; const Step& result : routine.results) {
      add(result.action == Action::kLoop ? Opcode::kStore : Opcode::kReduce,
          NodeOf(result.value).dtype, Primitive::kCast, {images[result.value], kNoValue, kNoValue},
          slot++);
    }
    return formula;
  }

  const std::vector<Node>& nodes_;
  Tier tier_;
  std::vector<int> uses_;
  int32_t& count_;
  std::vector<Step> done_;
  std::vector<Step> open_;
};

void CountUses(std::span<const Step> steps, std::vector<int>& uses) {
  for (const Step& step : steps) ForEachArgument(step, [&](int32_t arg) { ++uses[arg]; });
}

// Only now is it known when each load is read. Until the first store is over, it is safe in place.
void SpareCopies(std::span<Step> steps, size_t value_count) {
  std::vector<bool> read_late(value_count);
  bool has_stored = false;
  for (const Step& step : steps) {
    if (has_stored) ForEachArgument(step, [&](int32_t arg) { read_late[arg] = true; });
    for (const Step& result : ResultsOf(step)) has_stored |= result.stores();
  }
  for (Step& step : steps) step.copies &= read_late[step.value];
}

void MarkWhatOnlyRoutinesUse(Stage& stage, size_t value_count) {
  std::vector<bool> needed_dense(value_count);
  for (const Step& step : stage.element_steps) {
    if (step.action == Action::kRoutine) continue;
    ForEachArgument(step, [&](int32_t arg) { needed_dense[arg] = true; });
  }
  for (Step& step : stage.element_steps) {
    step.for_routines = step.action == Action::kLoad && !step.copies && !needed_dense[step.value];
  }
  for (Spread& spread : stage.spreads) spread.for_routines = !needed_dense[spread.value];
}

}  // namespace

void FormRoutines(const std::vector<Node>& nodes, Tier tier, std::span<Stage> stages) {
  const size_t value_count = 2 * nodes.size();
  // Values of level kRow last from stage to stage.
  std::vector<int> row_uses(value_count);
  for (const Stage& stage : stages) {
    CountUses(stage.row_steps, row_uses);
    for (const Spread& spread : stage.spreads) ++row_uses[spread.from];
  }
  int32_t count = 0;
  for (Stage& stage : stages) {
    stage.row_steps = RoutineFormer(nodes, tier, row_uses, count).Run(std::move(stage.row_steps));
    std::vector<int> uses(value_count);
    CountUses(stage.element_steps, uses);
    stage.element_steps =
        RoutineFormer(nodes, tier, std::move(uses), count).Run(std::move(stage.element_steps));
    SpareCopies(stage.element_steps, value_count);
    MarkWhatOnlyRoutinesUse(stage, value_count);
  }
}

bool CompileRoutines(const Schedule& schedule, Tiling& tiling) {
  const auto repeats = [&](const Routine::Input& input) {
    if (input.level == Level::kRow) return tiling.spreads_repeat;
    return input.slot == kNoSlot ? input.level == Level::kUniform
                                 : tiling.walks[input.slot].repeats;
  };
  const auto compile = [&](const Step& step) {
    if (step.action != Action::kRoutine) return true;
    BoundRoutine& bound = tiling.routines.emplace_back();
    Program formula = step.routine.formula;
    for (size_t i = 0; i < step.routine.inputs.size(); ++i) {
      if (!repeats(step.routine.inputs[i])) continue;
      bound.repeating |= 1U << i;
      formula.instructions[i].level = Level::kRow;
    }
    bound.loop = CompiledLoop::Of(formula);
    return bound.loop != nullptr;
  };
  return std::ranges::all_of(schedule.stages, [&](const Stage& stage) {
    return std::ranges::all_of(stage.row_steps, compile) &&
           std::ranges::all_of(stage.element_steps, compile);
  });
}

}  // namespace opzero::host
