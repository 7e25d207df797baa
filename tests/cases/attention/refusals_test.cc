// What FusedInferAttentionScoreV2 refuses.
#include <limits>

#include "tests/cases/attention/problem.h"

namespace harness {
namespace {

class AttentionRefusalTest : public DeviceTest {
 protected:
  // By the parameter's name, and with `words` besides.
  void ExpectRefusedWith(const char* parameter, const Argument& argument, std::string_view words,
                         std::source_location where = std::source_location::current()) const {
    ExpectRefused(AttentionOperator(), good_.With(parameter, argument), {parameter, words}, where);
  }

  static Tensor Halves(const Dims& shape) { return Blank(ACL_FLOAT16, shape); }

  // The query is [2, 3, 4, 16], and the keys and values [2, 5, 2, 16].
  const AttentionProblem good_{
      RandomInputs({.batches = 2, .heads = 4, .kv_heads = 2, .queries = 3})};
};

TEST_F(AttentionRefusalTest, EachOptionThatIsLeftOut) {
  for (const char* name :
       {"dequantScale1", "quantScale1", "dequantScale2", "quantScale2", "quantOffset2", "kvScale",
        "kvOffset", "queryPadding", "kvPadding", "keyScale", "keyOffset", "valueScale",
        "valueOffset", "keyPrefix", "valuePrefix"}) {
    ExpectRefusedWith(name, Halves({1}), "not supported");
  }
  ExpectRefusedWith("prefixLengths", Dims{3, 3}, "not supported");
  for (const char* name : {"queryLengths", "kvLengths", "prefixLengths"}) {
    ExpectRuns(AttentionOperator(), good_.With(name, Dims{}));
  }
  for (const char* name : {"kvQuantMode", "keyQuantMode", "valueQuantMode"}) {
    ExpectRefusedWith(name, 1, "only 0");
  }
  for (const char* name : {"keys", "values"}) {
    ExpectRefusedWith(name, TensorList{Halves({1, 5, 2, 16}), Halves({1, 5, 2, 16})}, "2 tensors");
    ExpectRefusedWith(name, TensorList{}, "0 tensors");
    ExpectTypeRefused(AttentionOperator(),
                      good_.With(name, TensorList{Blank(ACL_INT8, {2, 5, 2, 16})}), {name, "int8"});
  }
  ExpectRefusedWith("layout", "BHS", "BHS");
  ExpectRefusedWith("precisionMode", 4, "4");
}

TEST_F(AttentionRefusalTest, AWindowOnlyIfItCouldHideAKey) {
  for (const char* name : {"tokensBefore", "tokensAfter"}) {
    for (const int64_t tokens : {-1, 0, 3}) ExpectRefusedWith(name, tokens, "window");
    for (const int64_t tokens : {int64_t{4}, std::numeric_limits<int64_t>::max()}) {
      ExpectRuns(AttentionOperator(), good_.With(name, tokens));
    }
  }
}

TEST_F(AttentionRefusalTest, ShapesThatDoNotFit) {
  ExpectRefusedWith("heads", 0, "positive");
  ExpectRefusedWith("heads", 2, "[2, 3, 4, 16]");
  ExpectRefusedWith("kvHeads", 3, "divide");
  ExpectRefusedWith("kvHeads", 1, "[2, 5, 2, 16]");
  ExpectRefusedWith("query", Halves({2, 3, 64}), "rank");
  ExpectRefusedWith("query", Halves({2, 3, 4, 1025}), "1024");
  ExpectRefusedWith("keys", TensorList{Halves({2, 5, 2, 8})}, "head size");
  ExpectRefusedWith("keys", TensorList{Halves({3, 5, 2, 16})}, "batch");
  ExpectRefusedWith("values", TensorList{Halves({2, 6, 2, 16})}, "sequence length");
  ExpectRefusedWith("values", TensorList{Halves({2, 5, 2, 0})}, "head size 0");
  ExpectRefusedWith("scoreBias", Halves({3, 6}), "[2, 4, 3, 5]");
  ExpectRefusedWith("mask", Blank(ACL_BOOL, {4, 5}), "[2, 4, 3, 5]");
  ExpectRefusedWith("mask", Blank(ACL_BOOL, {4, 3, 5}), "rank 4");
  ExpectRefusedWith("out", Halves({2, 4, 3, 16}), "[2, 3, 4, 16]");
  ExpectRefusedWith("lseOut", Blank(ACL_FLOAT, {2, 3, 4}), "[2, 4, 3, 1]");
  ExpectRefused(AttentionOperator(), good_.With("layout", "BSH").With("query", Halves({2, 3, 63})),
                {"query", "[2, 3, 63]", "heads"});
}

TEST_F(AttentionRefusalTest, DtypesAndNulls) {
  for (const char* name : {"query", "scoreBias", "mask", "out", "lseOut"}) {
    ExpectTypeRefused(AttentionOperator(), good_.With(name, Blank(ACL_DOUBLE, {1})),
                      {name, "float64"});
  }
  for (const char* name : {"query", "keys", "values", "layout", "out", "lseOut"}) {
    ExpectRefusedWith(name, nullptr, "null");
  }
}

}  // namespace
}  // namespace harness
