// Every tier, on every instruction set and at one to three threads, must agree with the oracle.
//
// PLAIT_SEEDS=FIRST:COUNT runs other seeds, or more of them.

#include "tests/optimized/random_graph.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "device/error.h"
#include "executor/check.h"
#include "gtest/gtest.h"
#include "ops/scalar_op.h"
#include "tests/optimized/variants.h"

namespace plait {
namespace {

// Fragments that stand together on some line of an explanation once a thing has been exercised.
using Evidence = std::vector<std::string>;

std::vector<Evidence> EvidenceOfPassesAndKernels() {
  std::vector<Evidence> all = {
      // FoldBatchNorm, RecognizeLayerNorm, RecognizeGelu and Decompose.
      {"= Conv(", "(BatchNormalization)"},
      {"= LayerNormalization(", "(Sqrt)", "(Mul)"},
      {"= Gelu(", "(Erf)"},
      {"= ReduceMean(", "(GlobalAveragePool)"},
      // PropagateLayout, which alone gives these ops' origins to a Transpose.
      {"= Transpose(", "(Conv)"},
      {"= Transpose(", "(Softmax)"},
      {"= Transpose(", "(Relu)"},
      {"= Transpose(", "(Reshape)"},
      {"= Transpose(", "(Concat)"},
      {"= Transpose(", "(Split)"},
      {"= Transpose(", "(Slice)"},
      {"= Transpose(", "(Pad)"},
      {"= Transpose(", "(ReduceSum)"},
      // FuseMatMulTransposes, FuseEpilogues and FuseElementwise.
      {"= plait.MatMul(", "perm_a=", "perm_b="},
      {"= plait.MatMul(", "perm_y=", " then "},
      {"= plait.MatMul(", " then Relu(Add("},
      {"= plait.Conv(", " then Relu(Add(Add("},
      {"= plait.Conv(", "group=", " then ", "Min(Max("},
      {"= plait.Conv(", " then $1 = "},
      {"= plait.Elementwise($1 = "},
      {"= plait.Attention(", "zero_nan=1"},
      {"= plait.ConvChain(", " | plait.Conv($", "group="},
      {"= plait.PickColumns(", "(Concat)", "(Split)"},
      {"= plait.PickColumns(", "(Slice)"},
      // FuseSums.
      {"= plait.Sum("}};
#define PLAIT_CASE(name, arity, flops) all.push_back({"= plait.Elementwise(", #name "("});
  PLAIT_FOR_EACH_SCALAR_OP(PLAIT_CASE)
#undef PLAIT_CASE
  // Every tuned kernel, and one of each family shared between threads.
  for (const char* op : {"Add", "plait.MaxPool", "plait.AveragePool", "LogSoftmax", "ReduceSum",
                         "ReduceMean", "ReduceMax", "ReduceMin", "Slice", "Expand", "Split"}) {
    all.push_back({absl::StrCat("  ", op, " "), " highway "});
  }
  for (const char* op :
       {"plait.Elementwise", "plait.MatMul", "plait.Attention", "plait.Conv", "Pool", "Softmax",
        "LayerNormalization", "Reduce", "Transpose", "Concat"}) {
    all.push_back({op, " highway x"});
  }
  return all;
}

class RandomGraphs : public testing::Test {
 protected:
  // Stops at the first few seeds that fail. Returns whether it ran the usual ones.
  bool Try(Example (*make)(uint64_t), uint64_t count) {
    uint64_t first = 0;
    const char* chosen = std::getenv("PLAIT_SEEDS");
    if (chosen != nullptr) {
      const std::pair<std::string, std::string> range = absl::StrSplit(chosen, ':');
      first = std::stoull(range.first);
      count = std::stoull(range.second);
    }
    for (uint64_t seed = first, failures = 0; seed < first + count && failures < 5; ++seed) {
      const Example example = make(seed);
      absl::Status status;
      ForEachVariant([&](KernelTier tier) {
        for (int threads = 1; threads <= (tier == KernelTier::kReference ? 1 : 3); ++threads) {
          if (!status.ok()) return;
          status = Compare(example, {.threads = threads, .kernels = tier}, seed % 3 + 1 == threads);
          EXPECT_TRUE(status.ok())
              << "seed " << seed << ", " << threads << " threads: " << status.message();
        }
      });
      failures += status.ok() ? 0 : 1;
    }
    return chosen == nullptr;
  }

  std::vector<Evidence> unseen_;
  std::set<std::string_view> removed_;

 private:
  absl::Status Compare(const Example& example, const SessionOptions& options, bool check) {
    ASSIGN_OR_RETURN(const auto session, Session::Create(example.program, options));
    ASSIGN_OR_RETURN(Function * function, session->GetFunction());
    ASSIGN_OR_RETURN(const std::string explanation, function->Explain(example.inputs));
    std::vector<std::string> faults = NoteEvidence(example, explanation);

    ASSIGN_OR_RETURN(const std::vector<Tensor> results, function->Run(example.inputs));
    ASSIGN_OR_RETURN(const std::vector<Tensor> again, function->Run(example.inputs));
    for (size_t i = 0; const Var& expected : example.outputs) {
      const double error = RelativeError(results[i], expected.value);
      if (error > (expected.exact() ? 0 : kRoundingTolerance)) {
        faults.push_back(absl::StrCat(expected.name, " is off by ", error));
      }
      if (!Identical(results[i], again[i]))
        faults.push_back(expected.name + " changes between runs");
      ++i;
    }
    if (check || !faults.empty()) {
      ASSIGN_OR_RETURN(const CheckReport report, function->Check(example.inputs));
      faults.insert(faults.end(), report.failures.begin(), report.failures.end());
    }
    return faults.empty() ? absl::OkStatus()
                          : Invalid(absl::StrJoin(faults, "\n"), "\n", explanation);
  }

  // Returns a fault for each op that should have been removed and was not.
  std::vector<std::string> NoteEvidence(const Example& example, std::string_view explanation) {
    for (std::string_view line : absl::StrSplit(explanation, '\n')) {
      const auto on_line = [&](const std::string& part) { return absl::StrContains(line, part); };
      std::erase_if(unseen_,
                    [&](const Evidence& parts) { return std::ranges::all_of(parts, on_line); });
    }
    std::vector<std::string> faults;
    for (std::string_view name : {kFoldable, kRepeated}) {
      if (std::ranges::count(example.program.blocks[0].ops, name, &Op::name) == 0) continue;
      removed_.insert(name);
      if (absl::StrContains(explanation, name))
        faults.push_back(absl::StrCat("a ", name, " op is left"));
    }
    return faults;
  }
};

TEST_F(RandomGraphs, AgreeWithTheOracleAndExerciseEveryPassAndKernel) {
  unseen_ = EvidenceOfPassesAndKernels();
  if (!Try(RandomGraph, 2000)) return;
  EXPECT_EQ(unseen_, std::vector<Evidence>());
  EXPECT_EQ(removed_, std::set({kFoldable, kRepeated}));
}

// Finite differences vouch for the gradient of each op, so this is about what the passes and
// kernels do with them.
TEST(RandomGradients, AgreeWithTheReferenceTier) {
  int compared = 0;
  for (uint64_t seed = 0; seed < kSeedsWithGradients && !HasFailure(); ++seed) {
    const Example example = WithGradients(RandomGraph(seed), seed);
    if (example.outputs[0].dtype() != DType::kFloat32) continue;
    SCOPED_TRACE(seed);
    const auto expected = RunOnce(example.program, KernelTier::kReference, example.inputs);
    if (absl::StrContains(expected.status().message(), "is not finite")) continue;
    ASSERT_TRUE(expected.ok()) << expected.status();
    const KernelTier tier = seed % 4 == 0 ? KernelTier::kPortable : KernelTier::kTuned;
    const SessionOptions options = {.threads = static_cast<int>(seed % 3) + 1, .kernels = tier};
    const std::unique_ptr<Session> session = Session::Create(example.program, options).value();
    Function& function = *session->GetFunction().value();
    const std::vector<Tensor> results = function.Run(example.inputs).value();
    // A gradient that is all rounding error, as where terms cancel, is held to the largest one.
    double largest = 1;
    for (const Tensor& gradient : *expected) {
      for (float x : gradient.span<const float>())
        largest = std::isfinite(x) ? std::max<double>(largest, std::abs(x)) : INFINITY;
    }
    if (std::isinf(largest)) continue;
    ++compared;
    for (size_t i = 0; i < results.size(); ++i) {
      for (int64_t j = 0; j < results[i].elements(); ++j) {
        ASSERT_NEAR(results[i].data<float>()[j], (*expected)[i].data<float>()[j], 1e-3 * largest)
            << "element " << j << " of result " << i << "\n"
            << function.Explain(example.inputs).value();
      }
    }
  }
  EXPECT_GT(compared, 1000);
}

TEST_F(RandomGraphs, OfLargeLayersAgreeWithTheOracle) {
  unseen_ = {{"  plait.Conv ", " onednn x3"},
             {"  plait.Conv ", " highway x3"},
             {"  plait.Conv ", " winograd x3"}};
  if (!Try(RandomLayers, 20)) return;
  EXPECT_EQ(unseen_, std::vector<Evidence>());
}

}  // namespace
}  // namespace plait
