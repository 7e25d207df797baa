#include "executor/rewrites/libraries.h"

#include <algorithm>
#include <optional>

#include "executor/hash_tables.h"
#include "executor/rewrites/library_operand.h"
#include "executor/rewrites/uses.h"
#include "opdev/backend/library.h"
#include "opdev/backend/registry.h"
#include "opdev/error.h"

namespace opzero {
namespace {

using op::Primitive;

const LibraryFamily* LibraryOf(const Node& node) {
  if (node.kind != NodeKind::kCall) return nullptr;
  return dynamic_cast<const LibraryFamily*>(KernelByNumber(node.number).family.get());
}

std::optional<EpilogueStep> StepOf(const Node& node) {
  if (node.kind != NodeKind::kApply) return std::nullopt;
  if (node.primitive == Primitive::kAdd) return EpilogueStep::kAdd;
  if (node.primitive == Primitive::kMul) return EpilogueStep::kMul;
  if (node.number == kRectifies) return EpilogueStep::kRelu;
  return std::nullopt;
}

// A call's output, and then each node that is the only user of the one before.
struct Chain {
  Value call;
  std::vector<Value> links;
  Value store = kNoValue;  // The only user of the last.
};

// The call for the first `links` of a chain, as proposed and as the library wants it.
struct Proposal {
  size_t links;
  std::vector<LibraryOperand> inputs;
  std::optional<Layout> store;  // Over the output's axes, if the call may write there.
  op::KernelCall call;
};

class Fitter {
 public:
  explicit Fitter(const Graph& recorded)
      : recorded_(recorded),
        uses_(FindUses(recorded)),
        images_(recorded.size(), kNoValue),
        in_chain_(recorded.size()) {
    graph().AppendSlotsOf(recorded);
  }

  std::unique_ptr<const FittedGraph> Run() && {
    for (Value value = 0; value < recorded_.size(); ++value) {
      if (uses_[value].count == 0) continue;
      if (LibraryOf(recorded_[value]) != nullptr) {
        // The call waits for the end of its chain, by when all its operands exist.
        Chain chain = FindChain(value);
        chains_by_end_[chain.links.back()] = std::move(chain);
      } else if (const auto chain = chains_by_end_.find(value); chain != chains_by_end_.end()) {
        Emit(chain->second);
      } else if (const auto direct = direct_stores_.find(value); direct != direct_stores_.end()) {
        graph().Store(recorded_[value].slot, direct->second.first, direct->second.second);
        NoteOrigin(graph().size() - 1, value);
      } else if (!in_chain_[value]) {
        Replay(value);
      }
    }
    FindOverlaps(graph(), fitted_->overlaps);
    // Two views that the recorded graph knew only to overlap must not turn out identical.
    for (auto& [access, store, sharing] : fitted_->overlaps) {
      if (!unmoved_.contains(access) || !unmoved_.contains(store)) sharing = Sharing::kPartial;
    }
    std::ranges::sort(fitted_->origins);
    return std::move(fitted_);
  }

 private:
  Graph& graph() { return fitted_->graph; }

  void NoteOrigin(Value value, Value origin) { fitted_->origins.emplace_back(value, origin); }

  void Replay(Value value) {
    const Value image = graph().Replay(recorded_, value, images_, {}, recorded_[value].number);
    images_[value] = image;
    NoteOrigin(image, value);
    if (std::ranges::equal(graph().lengths(image), recorded_.lengths(value)))
      unmoved_.insert(image);
  }

  bool Continues(Value link, Value next) const {
    const Node& node = recorded_[next];
    if (in_chain_[next] || !kLibraryTypes.Contains(node.dtype)) return false;
    if (node.kind == NodeKind::kApply) {
      return (StepOf(node) || node.primitive == Primitive::kCast) &&
             node.rank == recorded_[link].rank;
    }
    return (node.kind == NodeKind::kView || node.kind == NodeKind::kReshape) &&
           op::NumElements(recorded_.shape(next)) == op::NumElements(recorded_.shape(link));
  }

  Chain FindChain(Value call) {
    Chain chain{call, {call + 1}};
    for (;;) {
      const Value link = chain.links.back();
      in_chain_[link] = true;
      if (uses_[link].count != 1) return chain;
      const Value next = uses_[link].user;
      if (recorded_[next].kind == NodeKind::kStore) chain.store = next;
      if (!Continues(link, next)) return chain;
      chain.links.push_back(next);
    }
  }

  // A layout over the axes of the chain's `link`th node, as one over the output's.
  std::optional<Layout> PullBack(const Chain& chain, size_t link,
                                 std::optional<Layout> layout) const {
    for (; link > 0 && layout; --link) {
      const Node& node = recorded_[chain.links[link]];
      const op::Shape shape = recorded_.shape(chain.links[link - 1]);
      if (node.kind == NodeKind::kReshape) layout = ReshapeLayout(*layout, shape);
      if (node.kind != NodeKind::kView) continue;
      AxisMap inverse;
      for (int axis = 0; axis < shape.size(); ++axis) {
        if (node.map[axis] != AxisMap::kNone) inverse.Set(node.map[axis], axis);
      }
      layout = MapAxes(*layout, inverse, shape);
    }
    return layout;
  }

  // The other argument of a link, if it is worth handing to the library. A scalar, or a value that
  // is computed at full size, would cost the launch that the epilogue saves.
  std::optional<LibraryOperand> SideOperand(const Chain& chain, size_t link) {
    const Node& node = recorded_[chain.links[link]];
    const op::Shape shape = recorded_.shape(chain.links[link]);
    const Value other = node.args[node.args[0] == chain.links[link - 1] ? 1 : 0];
    LibraryOperand operand = LibraryOperand::Of(graph(), images_[other], shape, /*widened=*/true);
    const NodeKind kind = graph()[operand.base].kind;
    const int64_t count = op::NumElements(graph().shape(operand.base));
    const bool cheap = kind == NodeKind::kLoad || kind == NodeKind::kOutput ||
                       (kind != NodeKind::kScalar && count < op::NumElements(shape));
    const std::optional<Layout> layout = PullBack(chain, link, operand.layout);
    if (!cheap || !layout) return std::nullopt;
    operand.layout = *layout;
    for (int axis = 0; axis < layout->shape.size(); ++axis) {
      if (layout->strides[axis] == 0) operand.layout.shape[axis] = 1;
    }
    return operand.IsExpressible(graph()) ? std::optional(operand) : std::nullopt;
  }

  // An epilogue may put off rounding to the dtype that it ends in, but leave out no other cast.
  bool SkipsAnotherRounding(const Chain& chain, size_t links) const {
    const op::DataType last = recorded_.dtype(chain.links[links - 1]);
    return std::ranges::any_of(std::span(chain.links).first(links), [&](Value link) {
      return recorded_.dtype(link) != op::DataType::kFloat32 && recorded_.dtype(link) != last;
    });
  }

  // As many of the first `links` as an epilogue can hold.
  Proposal Propose(const Chain& chain, size_t links) {
    const std::span<const int64_t> attributes = recorded_.attributes(chain.call);
    Proposal proposal{.links = 1, .call = {.attributes = {attributes.begin(), attributes.end()}}};
    for (const Value input : recorded_.inputs(chain.call)) {
      proposal.inputs.push_back(
          LibraryOperand::Of(graph(), images_[input], recorded_.shape(input), /*widened=*/false));
    }
    for (int steps = 0; proposal.links < links; ++proposal.links) {
      const std::optional<EpilogueStep> step = StepOf(recorded_[chain.links[proposal.links]]);
      if (!step) continue;
      if (steps == kMaxEpilogueSteps) break;
      if (step != EpilogueStep::kRelu) {
        const std::optional<LibraryOperand> operand = SideOperand(chain, proposal.links);
        if (!operand) break;
        proposal.inputs.push_back(*operand);
      }
      proposal.call.attributes[0] |= static_cast<int64_t>(*step) << 2 * steps++;
    }
    if (SkipsAnotherRounding(chain, proposal.links)) return Propose(chain, proposal.links - 1);
    if (proposal.links == chain.links.size() && chain.store != kNoValue) {
      proposal.store = PullBack(chain, proposal.links - 1, recorded_.layout(chain.store));
    }
    for (const LibraryOperand& input : proposal.inputs)
      proposal.call.inputs.push_back(input.tensor());
    const Layout output = proposal.store.value_or(Layout::Dense(recorded_.shape(chain.links[0])));
    proposal.call.outputs = {
        {recorded_.dtype(chain.links[proposal.links - 1]), output.shape, output.strides}};
    return proposal;
  }

  // The longest epilogue that the library takes.
  Proposal Negotiate(const Chain& chain, std::string& first_refusal) {
    for (size_t links = chain.links.size();;) {
      Proposal proposal = Propose(chain, links);
      const op::KernelTensor output = proposal.call.outputs[0];
      const std::string refusal = LibraryOf(recorded_[chain.call])->Fit(proposal.call);
      if (refusal.empty()) {
        if (!IsLaidOutAlike(output, proposal.call.outputs[0])) proposal.store.reset();
        return proposal;
      }
      if (proposal.call.attributes[0] == 0) {
        op::FailWith(ACL_ERROR_OP_NOT_FOUND, "flavor ", FlavorName(), " has no kernel: ", refusal);
      }
      if (first_refusal.empty()) first_refusal = refusal;
      // Back to before the last step.
      links = proposal.links - 1;
      while (!StepOf(recorded_[chain.links[links]])) --links;
    }
  }

  void Emit(const Chain& chain) {
    std::string refusal;
    Proposal proposal = Negotiate(chain, refusal);
    std::vector<Value> inputs;
    std::vector<AxisMap> views;
    for (size_t slot = 0; slot <= proposal.inputs.size(); ++slot) {
      const op::KernelTensor& wanted = OperandAt(proposal.call, slot);
      if (slot < proposal.inputs.size())
        inputs.push_back(proposal.inputs[slot].Emit(graph(), wanted));
      const op::Dims order = MemoryOrder(wanted.strides);
      views.emplace_back();
      for (int axis = 0; axis < order.size(); ++axis)
        views.back().Set(axis, static_cast<int>(order[axis]));
    }
    op::KernelTensor& result = proposal.call.outputs[0];
    const op::Dims order = MemoryOrder(result.strides);
    result.shape = PermuteLayout({result.shape, result.strides}, order).shape;
    const Value output =
        graph().Call(recorded_[chain.call].number, inputs, proposal.call, kNoValue, views);
    NoteOrigin(output - 1, chain.call);
    if (!refusal.empty()) fitted_->refusals.emplace_back(output - 1, std::move(refusal));
    if (proposal.store)
      direct_stores_[chain.store] = {PermuteLayout(*proposal.store, order), output};

    images_[chain.links[0]] =
        graph().Cast(graph().View(output, views.back(), recorded_.shape(chain.links[0])),
                     recorded_.dtype(chain.links[proposal.links - 1]));
    for (size_t i = 1; i < chain.links.size(); ++i) {
      const Value link = chain.links[i];
      if (i < proposal.links) NoteOrigin(output - 1, link);
      if (i < proposal.links && recorded_[link].kind == NodeKind::kApply) {
        images_[link] = images_[chain.links[i - 1]];
      } else {
        Replay(link);
      }
    }
  }

  const Graph& recorded_;
  const std::vector<Uses> uses_;
  std::vector<Value> images_;
  std::vector<bool> in_chain_;
  HashMap<Value, Chain> chains_by_end_;
  HashMap<Value, std::pair<Layout, Value>> direct_stores_;
  HashSet<Value> unmoved_;
  std::unique_ptr<FittedGraph> fitted_ = std::make_unique<FittedGraph>();
};

}  // namespace

std::unique_ptr<const FittedGraph> FitLibraryCalls(const Graph& recorded) {
  if (std::ranges::none_of(recorded.nodes(), LibraryOf)) return nullptr;
  return Fitter(recorded).Run();
}

}  // namespace opzero
