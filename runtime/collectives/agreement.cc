#include "runtime/collectives/agreement.h"

#include <sstream>
#include <string_view>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "runtime/collectives/messages.h"

namespace opzero::collectives {
namespace {

Call Parsed(std::string_view statement) {
  Call call = {Consume<Kind>(statement)};
  call.count = Consume<uint64_t>(statement);
  call.dtype = Consume<op::DataType>(statement);
  call.reduction = Consume<Reduction>(statement);
  call.peer = Consume<int>(statement);
  for (Pieces* pieces : {&call.sent, &call.received}) {
    for (auto left = Consume<size_t>(statement); left > 0; --left) {
      pieces->counts.push_back(Consume<uint64_t>(statement));
    }
  }
  return call;
}

std::string Described(int rank, const Call& call) {
  constexpr std::array kKinds = {"AllReduce", "Reduce",     "ReduceScatter", "ReduceScatterV",
                                 "AllGather", "AllGatherV", "Broadcast",     "Scatter",
                                 "AlltoAll",  "AlltoAllV",  "Send",          "Recv"};
  constexpr std::array kReductions = {"sum", "product", "max", "min"};
  std::ostringstream text;
  text << "\n  rank " << rank << ": " << kKinds.at(static_cast<size_t>(call.kind)) << " of ";
  if (call.kind != Kind::kAllToAllV) text << call.count << ' ';
  text << call.dtype;
  if (call.reduces()) text << ", " << kReductions.at(static_cast<size_t>(call.reduction));
  if (call.kind == Kind::kReduce || call.kind == Kind::kBroadcast || call.kind == Kind::kScatter) {
    text << ", root " << call.peer;
  }
  if (!call.sent.counts.empty()) text << ", sending " << absl::StrJoin(call.sent.counts, " ");
  if (!call.received.counts.empty()) {
    text << ", receiving " << absl::StrJoin(call.received.counts, " ");
  }
  return text.str();
}

bool Fit(const std::vector<Call>& calls, size_t a, size_t b) {
  const Call& one = calls[a];
  const Call& other = calls[b];
  if (one.kind != other.kind || one.dtype != other.dtype || one.reduction != other.reduction ||
      one.peer != other.peer) {
    return false;
  }
  if (one.kind == Kind::kAllToAllV) return one.sent.counts.at(b) == other.received.counts.at(a);
  const bool has_pieces = one.kind == Kind::kAllGatherV || one.kind == Kind::kReduceScatterV;
  return (has_pieces || one.count == other.count) && one.sent.counts == other.sent.counts &&
         one.received.counts == other.received.counts;
}

}  // namespace

std::string Statement(const Call& call) {
  std::string statement = absl::StrCat(BytesOf(call.kind), BytesOf(call.count), BytesOf(call.dtype),
                                       BytesOf(call.reduction), BytesOf(call.peer));
  for (const Pieces* pieces : {&call.sent, &call.received}) {
    statement += BytesOf(pieces->counts.size());
    for (const uint64_t count : pieces->counts) statement += BytesOf(count);
  }
  return statement;
}

void RequireAgreement(std::span<const std::string> statements) {
  std::vector<Call> calls;
  for (const std::string& statement : statements) calls.push_back(Parsed(statement));
  const size_t compared = calls[0].kind == Kind::kAllToAllV ? calls.size() : 1;
  bool all_fit = true;
  for (size_t a = 0; a < compared; ++a) {
    for (size_t b = 0; b < calls.size(); ++b) all_fit &= Fit(calls, a, b);
  }
  if (all_fit) return;
  std::string message = "the ranks disagree:";
  for (int rank = 0; const Call& call : calls) message += Described(rank++, call);
  op::Fail(message);
}

void RequireMatch(const std::string& sent, const Call& receive, int rank) {
  const Call send = Parsed(sent);
  if (send.count == receive.count && send.dtype == receive.dtype) return;
  op::Fail("the ranks disagree:", Described(receive.peer, send), Described(rank, receive));
}

}  // namespace opzero::collectives
