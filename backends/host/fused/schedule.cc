#include "backends/host/fused/schedule.h"

#include <algorithm>
#include <functional>
#include <limits>
#include <utility>

#include "backends/host/fused/routines.h"

namespace opzero::host {
namespace {

using op::Primitive;

// From this cost on, a value is cheaper to keep than to compute again.
constexpr int kWorthKeeping = 6;

op::ScalarBits IdentityOf(Primitive primitive, op::DataType dtype) {
  // Casts saturate, so the infinities serve integers too.
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  double identity = 0;
  if (primitive == Primitive::kMul || primitive == Primitive::kAnd) identity = 1;
  if (primitive == Primitive::kMin) identity = kInfinity;
  if (primitive == Primitive::kMax) identity = -kInfinity;
  return op::Scalar(identity).To(dtype).bits();
}

Action ActionOf(Opcode opcode) {
  switch (opcode) {
    case Opcode::kScalar:
      return Action::kScalar;
    case Opcode::kLoad:
      return Action::kLoad;
    case Opcode::kGather:
      return Action::kGather;
    case Opcode::kIndex:
      return Action::kIndex;
    case Opcode::kInside:
      return Action::kInside;
    case Opcode::kReduce:
      return Action::kAccumulate;
    default:
      return Action::kLoop;
  }
}

class Scheduler {
 public:
  Scheduler(const std::vector<Node>& nodes, int reduce_passes)
      : nodes_(nodes),
        count_(static_cast<int32_t>(nodes.size())),
        last_stage_(reduce_passes),
        several_stores_(std::ranges::count(nodes, kNoSlot, &Node::store) < count_ - 1),
        kept_place_(count_, kNoSlot),
        first_pass_(count_, reduce_passes) {
    FindLiveNodes();
  }

  Schedule Build(Tier tier, bool keep) && {
    // The second half of the values are the spread forms of the first.
    schedule_.value_count = 2 * count_;
    schedule_.stages.resize(last_stage_ + 1);
    if (keep) ChooseKeptValues();
    for (const int32_t id : order_) {
      const Node& node = nodes_[id];
      if (node.level == Level::kElement || node.opcode == Opcode::kReduce) continue;
      Step step = StepOf(id);
      step.place = NewRegister(step.size);
      (node.level == Level::kUniform
           ? schedule_.uniform_steps
           : schedule_.stages[std::min(node.ready, last_stage_)].row_steps)
          .push_back(step);
    }
    for (int stage = 0; stage <= last_stage_; ++stage) BuildPass(stage);
    if (tier != Tier::kInterpreted) FormRoutines(nodes_, tier, schedule_.stages);
    for (Stage& stage : schedule_.stages) AllocateRegisters(stage.element_steps);
    AssignPrefetches();
    return std::move(schedule_);
  }

 private:
  void FindLiveNodes() {
    std::vector<bool> live(count_);
    for (int32_t id = count_ - 1; id >= 0; --id) {
      if (!live[id] && nodes_[id].store == kNoSlot) continue;
      order_.push_back(id);
      for (const int32_t arg : nodes_[id].args) {
        if (arg != kNoValue) live[arg] = true;
      }
    }
    std::ranges::reverse(order_);
  }

  bool IsRoot(const Node& node, int stage) const {
    if (node.opcode == Opcode::kReduce) return node.ready == stage + 1;
    return node.store != kNoSlot && node.level == Level::kElement && stage == last_stage_;
  }

  // The nodes of a pass, last first. `recalls` is asked about each, and cuts off its arguments.
  template <typename Predicate>
  std::vector<int32_t> NodesOfPass(int stage, Predicate recalls) const {
    std::vector<int32_t> pass;
    std::vector<bool> needed(count_);
    for (int32_t id = count_ - 1; id >= 0; --id) {
      if (!needed[id] && !IsRoot(nodes_[id], stage)) continue;
      pass.push_back(id);
      if (recalls(id)) continue;
      for (const int32_t arg : nodes_[id].args) {
        if (arg != kNoValue && nodes_[arg].level == Level::kElement) needed[arg] = true;
      }
    }
    return pass;
  }

  void ChooseKeptValues() {
    std::vector<int> cost(count_);  // Of the dearest chain of steps that leads to each value.
    for (const int32_t id : order_) {
      if (nodes_[id].level != Level::kElement) continue;
      for (const int32_t arg : nodes_[id].args) {
        if (arg != kNoValue) cost[id] = std::max(cost[id], cost[arg]);
      }
      cost[id] += CostOf(nodes_[id]);
    }
    for (int stage = 0; stage <= last_stage_; ++stage) {
      NodesOfPass(stage, [&](int32_t id) {
        first_pass_[id] = std::min(first_pass_[id], stage);
        const bool recalls = first_pass_[id] < stage && cost[id] >= kWorthKeeping &&
                             nodes_[id].opcode == Opcode::kApply;
        if (recalls && kept_place_[id] == kNoSlot) {
          kept_place_[id] = schedule_.kept_bytes;
          schedule_.kept_bytes += op::SizeOf(nodes_[id].dtype);
        }
        return recalls;
      });
    }
  }

  bool OnlyIndexes(int32_t id) const {
    const Node& load = nodes_[id];
    if (load.aliased || load.level != Level::kElement || op::SizeOf(load.dtype) == kKeySize) {
      return false;
    }
    return std::ranges::all_of(order_, [&](int32_t user) {
      return nodes_[user].opcode == Opcode::kGather ||
             std::ranges::count(nodes_[user].args, id) == 0;
    });
  }

  Step StepOf(int32_t id) const {
    const Node& node = nodes_[id];
    Step step{.action = ActionOf(node.opcode),
              .copies = node.aliased && several_stores_,
              .size = op::SizeOf(node.dtype),
              .cost = CostOf(node),
              .value = id,
              .slot = node.opcode == Opcode::kApply ? node.store : node.slot,
              .args = node.args};
    step.for_gathers = step.action == Action::kLoad && OnlyIndexes(id);
    if (step.action == Action::kLoop) step.loop = FindLoop(SignatureOf(node, nodes_));
    if (step.action == Action::kGather) {
      const Node& index = nodes_[node.args[0]];
      step.index_size = op::SizeOf(index.dtype);
      if (index.opcode == Opcode::kLoad && !index.aliased && step.index_size != kKeySize)
        step.prefetch = index.slot;
    }
    return step;
  }

  void BuildPass(int number) {
    Stage& stage = schedule_.stages[number];
    const auto recalls = [&](int32_t id) {
      return kept_place_[id] != kNoSlot && first_pass_[id] < number;
    };
    std::vector<int32_t> pass = NodesOfPass(number, recalls);
    std::ranges::reverse(pass);
    for (const int32_t id : pass) {
      Step step =
          recalls(id)
              ? Step{.action = Action::kRecall, .size = op::SizeOf(nodes_[id].dtype), .value = id}
              : StepOf(id);
      step.kept = kept_place_[id] != kNoSlot;
      step.place = kept_place_[id];
      for (int32_t& arg : step.args) {
        if (arg != kNoValue && nodes_[arg].level == Level::kRow) arg = SpreadOf(stage, arg);
      }
      if (step.action == Action::kAccumulate) {
        step.slot = static_cast<int32_t>(stage.reductions.size());
        stage.reductions.push_back(ReductionOf(id));
      }
      schedule_.cost += recalls(id) ? 1 : CostOf(nodes_[id]);
      stage.element_steps.push_back(step);
    }
  }

  int32_t SpreadOf(Stage& stage, int32_t id) {
    if (std::ranges::count(stage.spreads, id, &Spread::from) == 0) {
      const int32_t size = op::SizeOf(nodes_[id].dtype);
      stage.spreads.push_back({id, count_ + id, size, NewRegister(size)});
    }
    return count_ + id;
  }

  Reduction ReductionOf(int32_t id) {
    const Node& node = nodes_[id];
    const int32_t size = op::SizeOf(node.dtype);
    return {.value = id,
            .size = size,
            .place = NewRegister(size),
            .work_place = NewRegister((1 + kAccumulatorLevels) * size),
            .identity = IdentityOf(node.primitive, node.dtype),
            .combine = FindLoop({node.primitive, node.dtype, {node.dtype, node.dtype}}),
            .fold = FindFold(node.primitive, node.dtype),
            .intake = IntakeOf(node)};
  }

  Intake IntakeOf(const Node& node) const {
    const op::DataType from = nodes_[node.args[0]].dtype;
    const Signature plain{node.primitive, node.dtype, {node.dtype, from}};
    const Signature squaring{Primitive::kMul, node.dtype, {from, from, node.dtype}, true};
    const bool sums_floats =
        node.primitive == Primitive::kAdd && node.dtype == op::DataType::kFloat32;
    return {.size = op::SizeOf(from),
            .squares = node.of_squares,
            .combine = FindLoop(node.of_squares ? squaring : plain),
            .fold = from == node.dtype && !node.of_squares ? FindFold(node.primitive, from)
                                                           : FindFloatSum(from, node.of_squares),
            .add_runs = sums_floats && !node.of_squares ? FindAddRuns(from) : nullptr};
  }

  int32_t NewRegister(int32_t size) {
    return std::exchange(schedule_.register_bytes, schedule_.register_bytes + size);
  }

  int32_t FreeRegister(int32_t size) {
    std::vector<int32_t>& free = free_registers_[size];
    if (free.empty()) return NewRegister(size);
    const int32_t place = free.back();
    free.pop_back();
    return place;
  }

  // A step never writes over its own argument, which may be one granule that stands for a tile.
  void AllocateRegisters(std::vector<Step>& steps) {
    std::vector<const Step*> last_user(schedule_.value_count);
    std::vector<const Step*> holder(schedule_.value_count);
    for (const Step& step : steps) {
      for (const Step& result : ResultsOf(step)) last_user[result.value] = &step;
      ForEachArgument(step, [&](int32_t arg) { last_user[arg] = &step; });
    }
    for (Step& step : steps) {
      for (Step& result : ResultsOf(step)) {
        if (result.kept || result.action == Action::kAccumulate) continue;
        result.place = FreeRegister(result.size);
        holder[result.value] = &result;
        const bool stores_directly = step.action == Action::kRoutine && result.stores();
        if (result.for_routines || stores_directly) continue;
        if (std::ranges::count(busy_places_, result.place) != 0) continue;
        busy_places_.push_back(result.place);
        schedule_.busy_bytes += result.size;
      }
      const auto release = [&](int32_t id) {
        if (last_user[id] != &step || holder[id] == nullptr) return;
        const Step& freed = *std::exchange(holder[id], nullptr);
        free_registers_[freed.size].push_back(freed.place);
      };
      ForEachArgument(step, release);
      for (const Step& result : ResultsOf(step)) release(result.value);
    }
  }

  // Memory would stand idle during the slowest loops, so those fetch what the loads need next.
  void AssignPrefetches() {
    std::vector<Step*> loops;
    for (Stage& stage : schedule_.stages) {
      for (Step& step : stage.element_steps) {
        if (step.action == Action::kLoop || step.action == Action::kRoutine ||
            step.index_size == kKeySize)
          loops.push_back(&step);
      }
    }
    std::ranges::stable_sort(loops, std::greater(),
                             [](const Step* step) { return step->stores() ? 0 : step->cost; });
    size_t count = 0;
    for (const int32_t id : order_) {
      const Node& node = nodes_[id];
      if (node.opcode != Opcode::kLoad || node.level != Level::kElement) continue;
      if (count == 2 * loops.size()) break;
      Step& loop = *loops[count % loops.size()];
      (count++ < loops.size() ? loop.prefetch : loop.other_prefetch) = node.slot;
    }
  }

  const std::vector<Node>& nodes_;
  int32_t count_;
  int last_stage_;
  bool several_stores_;
  std::vector<int32_t> order_;  // The live nodes. Stores come last, and so after every load.
  std::vector<int32_t> kept_place_;
  std::vector<int> first_pass_;
  std::array<std::vector<int32_t>, kMaxElementSize + 1> free_registers_;
  std::vector<int32_t> busy_places_;
  Schedule schedule_;
};

}  // namespace

Schedule MakeSchedule(const std::vector<Node>& nodes, int reduce_passes, Tier tier, bool keep) {
  return Scheduler(nodes, reduce_passes).Build(tier, keep);
}

}  // namespace opzero::host
