#include "backends/host/compiler/assembler.h"

#include <array>
#include <cstddef>
#include <span>
#include <utility>

#include "backends/host/compiler/compiled_loop.h"
#include "backends/host/compiler/homes.h"
#include "xbyak/xbyak.h"

namespace opzero::host::compiler {
namespace {

using Xbyak::Address;
using Xbyak::Label;
using Xbyak::Operand;
using Xbyak::Reg64;
using Xbyak::Xmm;
using Xbyak::Ymm;

constexpr int kVectorBytes = 32;

// rdi has the sweep, rsi its streams, rcx the column, rdx the last that a round may start at, and
// r8 the row to prefetch. rax is spare.
class Assembler final : private Xbyak::CodeGenerator {
 public:
  Assembler(const Listing& listing, const Homes& homes, std::span<uint8_t> room)
      : CodeGenerator(room.size(), room.data()), listing_(listing), homes_(homes) {
    setDefaultJmpNEAR(true);
  }

  // Returns the code's size.
  size_t Run() {
    const std::array saved = {rbx, r12, r13, r14, r15, rbp};
    for (const Reg64& each : saved) push(each);
    mov(rbp, rsp);
    sub(rsp, homes_.slots * kVectorBytes);
    and_(rsp, -kVectorBytes);
    mov(rsi, ptr[rdi + offsetof(Sweep, streams)]);
    mov(r8, ptr[rdi + offsetof(Sweep, ahead)]);
    const Label next_row = L();
    StartRow();
    CrossRow();
    EndRow();
    jnz(next_row);
    vzeroupper();
    mov(rsp, rbp);
    for (size_t i = saved.size(); i > 0; --i) pop(saved[i - 1]);
    ret();

    while (getSize() % kVectorBytes != 0) int3();
    L(lane_numbers_);
    for (int lane = 0; lane < kLanes; ++lane) dd(lane);
    L(constants_);
    for (const Constant& constant : listing_.constants) {
      for (const uint32_t lane : constant) dd(lane);
    }
    return getSize();
  }

 private:
  using Kind = Home::Kind;

  int streams() const { return static_cast<int>(listing_.element_sizes.size()); }
  int lines() const { return static_cast<int>(listing_.lines.size()); }
  const Line& LineAt(int line) const { return listing_.lines[line]; }
  bool Varies(int line) const { return LineAt(line).pace == Pace::kEachVector; }
  int ValueOf(int output) const { return LineAt(output).args[0]; }
  Kind KindOf(int line) const { return homes_.of_lines[line].kind; }
  Address DataOf(int stream) const { return qword[rsi + stream * sizeof(Stream)]; }

  void StartRow() {
    for (int stream = 0; stream < std::min(streams(), kAddressRegisters); ++stream) {
      mov(addresses_[stream], DataOf(stream));
    }
    for (int line = 0; line < lines(); ++line) {
      shared_ = kNoLine;
      if (!Varies(line)) Emit(line, 0);
    }
  }

  // The last vector may overlap the one before. It is computed first, since that one may overwrite
  // its inputs, and waits in slots.
  void CrossRow() {
    Label whole;
    Label done;
    ForEach(Code::kSum, [&](int sum) {
      vxorps(TermsOf(sum), TermsOf(sum));
      vmovaps(TotalOf(sum), TermsOf(sum));
    });
    mov(rdx, ptr[rdi + offsetof(Sweep, cols)]);
    test(dl, kLanes - 1);
    jz(whole);
    GoToLastVector();
    Compute(1);
    ForEach(Code::kWrite,
            [&](int write) { vmovaps(InMemory(write, 0), InRegister(ValueOf(write), 0)); });
    ForEach(Code::kSum, [&](int sum) { StartWithLastLanes(sum); });
    L(whole);
    xor_(ecx, ecx);
    sub(rdx, homes_.vectors * kLanes);
    Rounds(homes_.vectors);
    add(rdx, (homes_.vectors - 1) * kLanes);
    Rounds(1);
    add(rdx, kLanes);
    test(dl, kLanes - 1);
    jz(done);
    GoToLastVector();
    ForEach(Code::kWrite, [&](int write) {
      vmovaps(result_, InMemory(write, 0));
      Store(LineAt(write).immediate, 0, result_, /*streamed=*/false);
    });
    L(done);
    ForEach(Code::kSum, [&](int sum) { WriteSum(sum); });
  }

  // While rdx has the row's length.
  void GoToLastVector() {
    xor_(eax, eax);
    mov(rcx, rdx);
    sub(rcx, kLanes);
    cmovl(rcx, rax);
  }

  Ymm TermsOf(int sum) const { return Ymm(homes_.of_lines[sum].number); }
  Address TotalOf(int sum) const { return ptr[rsp + homes_.of_lines[sum].number * kVectorBytes]; }

  // Those of the last vector that no other has.
  void StartWithLastLanes(int sum) {
    const auto below_column = [&](const Ymm& mask) {
      sub(rax, rcx);
      vmovd(Xmm(mask.getIdx()), eax);
      vpbroadcastd(mask, Xmm(mask.getIdx()));
      vpcmpgtd(mask, mask, ptr[rip + lane_numbers_]);
    };
    mov(rax, rdx);
    below_column(result_);
    vandps(TermsOf(sum), result_, InRegister(ValueOf(sum), 0));
    mov(rax, rdx);
    and_(rax, -kLanes);
    below_column(result_);
    vandnps(TermsOf(sum), result_, TermsOf(sum));
  }

  void AddTerms(int sum, int vectors) {
    const int value = ValueOf(sum);
    Ymm terms = InRegister(value, 0, result_);
    for (int i = 1; i < vectors; ++i) {
      vaddps(result_, std::exchange(terms, result_), InRegister(value, i));
    }
    vaddps(TermsOf(sum), terms);
  }

  // Every 1,024 columns, so that no lane adds up a long run of terms.
  void CarryTerms(int sum) {
    Label later;
    test(ecx, 1024 - 64);
    jnz(later);
    vaddps(TermsOf(sum), TotalOf(sum));
    vmovaps(TotalOf(sum), TermsOf(sum));
    vxorps(TermsOf(sum), TermsOf(sum));
    L(later);
  }

  void WriteSum(int sum) {
    const Xmm total(result_.getIdx());
    const Xmm upper(spare_.getIdx());
    vaddps(result_, TermsOf(sum), TotalOf(sum));
    vextractf128(upper, result_, 1);
    vaddps(total, upper);
    vmovhlps(upper, total, total);
    vaddps(total, upper);
    vmovshdup(upper, total);
    vaddps(total, upper);
    vmovss(ptr[AddressOf(LineAt(sum).immediate)], total);
  }

  // Leaves the zero flag set after the last.
  void EndRow() {
    for (int stream = 0; stream < streams(); ++stream) {
      mov(rax, ptr[rsi + stream * sizeof(Stream) + offsetof(Stream, row_advance)]);
      add(DataOf(stream), rax);
    }
    mov(rax, ptr[rdi + offsetof(Sweep, cols)]);
    imul(rax, ptr[rdi + offsetof(Sweep, ahead_size)]);
    add(r8, rax);
    sub(qword[rdi + offsetof(Sweep, rows)], 1);
  }

  void Rounds(int vectors) {
    Label done;
    cmp(rcx, rdx);
    jg(done);
    const Label round = L();
    mov(rax, ptr[rdi + offsetof(Sweep, ahead_size)]);
    imul(rax, rcx);
    for (int i = 0; i < vectors; i += 2) prefetcht1(ptr[r8 + rax + i * kVectorBytes]);
    Compute(vectors);
    ForEach(Code::kWrite,
            [&](int write) { Write(LineAt(write).immediate, ValueOf(write), vectors); });
    ForEach(Code::kSum, [&](int sum) { AddTerms(sum, vectors); });
    add(rcx, vectors * kLanes);
    if (vectors > 1) ForEach(Code::kSum, [&](int sum) { CarryTerms(sum); });
    cmp(rcx, rdx);
    jle(round);
    L(done);
  }

  template <typename Visitor>
  void ForEach(Code code, const Visitor& visit) {
    for (int line = 0; line < lines(); ++line) {
      shared_ = kNoLine;
      if (LineAt(line).code == code) visit(line);
    }
  }

  void Compute(int vectors) {
    for (int line = 0; line < lines(); ++line) {
      if (!Varies(line) || LineAt(line).is_output() || KindOf(line) == Kind::kPassing) continue;
      shared_ = kNoLine;
      for (int i = 0; i < vectors; ++i) {
        if (line > 0 && KindOf(line - 1) == Kind::kPassing) Emit(line - 1, i);
        Emit(line, i);
      }
    }
  }

  void Write(int stream, int value, int vectors) {
    const auto store_all = [&](bool streamed) {
      for (int i = 0; i < vectors; ++i) Store(stream, i, InRegister(value, i, result_), streamed);
    };
    Label streamed;
    Label done;
    test(dword[rdi + offsetof(Sweep, streamed)], 1U << stream);
    jnz(streamed);
    store_all(false);
    jmp(done);
    L(streamed);
    store_all(true);
    L(done);
  }

  Reg64 AddressOf(int stream) {
    if (stream < kAddressRegisters) return addresses_[stream];
    mov(rax, DataOf(stream));
    return rax;
  }

  // Vector `i` of the round.
  Address InStream(int stream, int i) {
    const int size = listing_.element_sizes[stream];
    return ptr[AddressOf(stream) + rcx * size + i * kLanes * size];
  }

  void Store(int stream, int i, const Ymm& value, bool streamed) {
    const int size = listing_.element_sizes[stream];
    const Xmm lower(value.getIdx());
    const Xmm& lanes = size == 4 ? value : lower;
    const Address to = InStream(stream, i);
    if (size == 1) return vmovq(to, lower);
    return streamed ? vmovntps(to, lanes) : vmovups(to, lanes);
  }

  void Load(const Ymm& to, const Line& read, int i) {
    const int size = listing_.element_sizes[read.immediate];
    if (read.pace == Pace::kEachRow) {
      const Address element = ptr[AddressOf(read.immediate)];
      if (size == 4) return vbroadcastss(to, element);
      return size == 2 ? vpbroadcastw(to, element) : vpbroadcastb(to, element);
    }
    const Address elements = InStream(read.immediate, i);
    if (size == 4) return vmovups(to, elements);
    return size == 2 ? vbroadcasti128(to, elements) : vpbroadcastq(to, elements);
  }

  bool HasRegister(int line) const {
    return KindOf(line) == Kind::kRegister || KindOf(line) == Kind::kPassing;
  }
  int NumberOf(int line, int i) const {
    if (KindOf(line) == Kind::kPassing) return result_.getIdx();
    return homes_.of_lines[line].number + (Varies(line) ? i : 0);
  }

  Address InCode(int constant) { return ptr[rip + constants_ + constant * kVectorBytes]; }

  Address InMemory(int line, int i) {
    const Home& home = homes_.of_lines[line];
    if (home.kind == Kind::kStream) return InStream(home.number, i);
    if (home.kind == Kind::kConstant) return InCode(home.number);
    return ptr[rsp + NumberOf(line, i) * kVectorBytes];
  }

  // In spare_ if it has none. An invariant stays there for the line's other vectors.
  Ymm InRegister(int line, int i) {
    if (HasRegister(line)) return Ymm(NumberOf(line, i));
    if (std::exchange(shared_, Varies(line) ? kNoLine : line) != line) {
      vmovups(spare_, InMemory(line, i));
    }
    return spare_;
  }

  Ymm InRegister(int line, int i, const Ymm& otherwise) {
    if (HasRegister(line)) return Ymm(NumberOf(line, i));
    vmovups(otherwise, InMemory(line, i));
    return otherwise;
  }

  // Calls `use` with the value as an operand. It loads an invariant once, if spare_ is free.
  template <typename User>
  void Anywhere(int line, int i, bool spare_is_free, const User& use) {
    if (HasRegister(line) || (spare_is_free && !Varies(line))) return use(InRegister(line, i));
    use(InMemory(line, i));
  }

  void Emit(int number, int i) {
    const Line& line = LineAt(number);
    if (KindOf(number) == Kind::kStream || KindOf(number) == Kind::kConstant) return;
    const Ymm to = HasRegister(number) ? Ymm(NumberOf(number, i)) : result_;
    if (line.code == Code::kConstant) {
      vmovaps(to, InCode(line.immediate));
    } else if (line.code == Code::kRead) {
      Load(to, line, i);
    } else if (line.code < Code::kMulAdd) {
      EmitBinary(to, line, i);
    } else if (line.code < Code::kSelect) {
      EmitMulAdd(to, line, i);
    } else if (line.code == Code::kSelect) {
      const Ymm mask = InRegister(line.args[0], i);
      const Ymm otherwise = InRegister(line.args[2], i, result_);
      Anywhere(line.args[1], i, HasRegister(line.args[0]),
               [&](const Operand& chosen) { vblendvps(to, otherwise, chosen, mask); });
    } else {
      EmitUnary(to, line, InRegister(line.args[0], i));
    }
    if (!HasRegister(number)) vmovaps(InMemory(number, i), to);
  }

  void EmitBinary(const Ymm& to, const Line& line, int i) {
    auto [first, second, none] = line.args;
    if (line.code < Code::kSub && !HasRegister(first) && HasRegister(second)) {
      std::swap(first, second);
    }
    const Ymm a = InRegister(first, i);
    Anywhere(second, i, HasRegister(first), [&](const Operand& b) {
      switch (line.code) {
        case Code::kAdd:
          return vaddps(to, a, b);
        case Code::kMul:
          return vmulps(to, a, b);
        case Code::kAnd:
          return vandps(to, a, b);
        case Code::kOr:
          return vorps(to, a, b);
        case Code::kXor:
          return vxorps(to, a, b);
        case Code::kAddIntegers:
          return vpaddd(to, a, b);
        case Code::kMinUnsigned:
          return vpminud(to, a, b);
        case Code::kEqualIntegers:
          return vpcmpeqd(to, a, b);
        case Code::kSub:
          return vsubps(to, a, b);
        case Code::kDiv:
          return vdivps(to, a, b);
        case Code::kMin:
          return vminps(to, a, b);
        case Code::kMax:
          return vmaxps(to, a, b);
        case Code::kAndNot:
          return vandnps(to, a, b);
        case Code::kSubIntegers:
          return vpsubd(to, a, b);
        case Code::kCompare:
          return vcmpps(to, a, b, line.immediate);
        case Code::kShuffleBytes:
          return vpshufb(to, a, b);
        default:
          return vpermilps(to, a, b);
      }
    });
  }

  void EmitMulAdd(const Ymm& to, const Line& line, int i) {
    auto [a, b, c] = line.args;
    const bool negates = line.code == Code::kNegMulAdd;
    const auto is_overwritten = [&](int arg) {
      return HasRegister(arg) && NumberOf(arg, i) == to.getIdx();
    };
    if (is_overwritten(b)) std::swap(a, b);
    if (is_overwritten(a)) {
      const Ymm factor = InRegister(b, i);
      Anywhere(c, i, HasRegister(b), [&](const Operand& term) {
        negates ? vfnmadd213ps(to, factor, term) : vfmadd213ps(to, factor, term);
      });
      return;
    }
    if (!is_overwritten(c)) Anywhere(c, i, false, [&](const Operand& term) { vmovups(to, term); });
    if (!HasRegister(a)) std::swap(a, b);
    const Ymm factor = InRegister(a, i);
    Anywhere(b, i, HasRegister(a), [&](const Operand& other) {
      negates ? vfnmadd231ps(to, factor, other) : vfmadd231ps(to, factor, other);
    });
  }

  void EmitUnary(const Ymm& to, const Line& line, const Ymm& x) {
    constexpr int kToNearest = 0;
    switch (line.code) {
      case Code::kSqrt:
        return vsqrtps(to, x);
      case Code::kRound:
        return vroundps(to, x, line.immediate);
      case Code::kShiftLeft:
        return vpslld(to, x, line.immediate);
      case Code::kShiftRight:
        return vpsrad(to, x, line.immediate);
      case Code::kToFloats:
        return vcvtdq2ps(to, x);
      case Code::kToHalves:
        return vcvtps2ph(Xmm(to.getIdx()), x, kToNearest);
      case Code::kFromHalves:
        return vcvtph2ps(to, Xmm(x.getIdx()));
      default:
        return vextractf128(Xmm(to.getIdx()), x, 1);
    }
  }

  const Listing& listing_;
  const Homes& homes_;
  const std::array<Reg64, kAddressRegisters> addresses_ = {r9, r10, r11, rbx, r12, r13, r14, r15};
  const Ymm spare_{kValueRegisters};
  const Ymm result_{kValueRegisters + 1};  // Of a line whose home is a slot.
  int shared_ = kNoLine;                   // The invariant that spare_ holds.
  Label lane_numbers_;
  Label constants_;
};

}  // namespace

std::vector<uint8_t> Assemble(const Listing& listing) {
  // A line comes six times at most, and each time takes at most six instructions of eleven bytes.
  constexpr size_t kMostLineBytes = 400;
  constexpr size_t kMostFrameBytes = 1024 + 32 * kMostStreams;
  std::vector<uint8_t> code(kMostFrameBytes + listing.lines.size() * kMostLineBytes +
                            listing.constants.size() * kVectorBytes);
  const Homes homes = FindHomes(listing);
  code.resize(Assembler(listing, homes, code).Run());
  return code;
}

}  // namespace opzero::host::compiler
