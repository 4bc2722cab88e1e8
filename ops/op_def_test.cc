// What must hold of every op, checked on seeded random calls of which most are malformed.

#include <algorithm>
#include <cstring>
#include <limits>
#include <memory>
#include <optional>
#include <random>
#include <vector>

#include "absl/functional/overload.h"
#include "gtest/gtest.h"
#include "ops/reference/evaluate.h"
#include "ops/reference/kernels.h"
#include "ops/testing.h"

namespace plait {
namespace {

TEST(OpBuilder, ChecksCallsAgainstTheirDefinitions) {
  ExpectRefuses({"Add", {"f32[1]"}}, "expected 2 inputs, but there is 1");
  ExpectRefuses({"Max", {}}, "expected at least 1 input, but there are 0");
  ExpectRefuses({"Relu", {"f32[1]"}, {}, 2}, "expected 1 output, but there are 2");
  ExpectRefuses({"Max", {"f32[1]", "", "f32[1]"}}, "input 1 is required");
  ExpectRefuses({"Softmax", {"f32[1]"}, {{"dim", 0}}},
                "\"dim\" is not supported: Softmax takes axis");
  ExpectRefuses({"Softmax", {"f32[1]"}, {{"axis", 0.0F}}}, "must be an int, but is a float");
  ExpectRefuses({"ArgMax", {"f32[1]"}, {{"keepdims", 2}}}, "must be 0 or 1, but is 2");
  ExpectRefuses({"Concat", {"f32[1]"}}, "attribute \"axis\" is required");
  ExpectGives({"LeakyRelu", {"f32[1] -1"}, {{"alpha", 2}}}, "f32[1] -2");
  ExpectGives({"Squeeze", {"f32[1]", ""}}, "f32[] 0");
}

TEST(Registry, IsSortedAndWellFormed) {
  EXPECT_TRUE(std::ranges::is_sorted(AllOps(), {}, &OpDef::name));
  EXPECT_EQ(FindOp("NoSuchOp"), nullptr);
  for (const OpDef& def : AllOps()) {
    EXPECT_EQ(FindOp(def.name), &def);
    EXPECT_TRUE(def.infer != nullptr || def.expand != nullptr || def.RunsBetweenPlans())
        << def.name;
    EXPECT_EQ(def.since > 1, def.upgrade != nullptr) << def.name;
  }
}

TEST(InferTypes, NamesAStaticInputThatIsNotKnown) {
  const ValueInfo data = {{DType::kFloat32, {4}}};
  const ValueInfo shape = {{DType::kInt64, {2}}, nullptr, "target"};
  const OpDef* def = FindOp("Reshape");
  EXPECT_EQ(InferTypes({def, def->defaults, {&data, &shape}}).status().message(),
            "the result's shape depends on elements that are only known during the run: "
            "\"target\" is i64[2]");
}

TEST(CostOf, CountsOnlyTheRowsThatGatherReads) {
  const ValueInfo table = {{DType::kFloat32, {30000, 8}}};
  const ValueInfo indices = {{DType::kInt64, {2}}};
  const TensorType rows = {DType::kFloat32, {2, 8}};
  const OpDef* def = FindOp("Gather");
  EXPECT_EQ(CostOf({def, def->defaults, {&table, &indices}, 1, {&rows}}).bytes, 128);
}

struct RandomCall {
  std::vector<std::optional<Tensor>> inputs;
  Attributes attrs;
  int num_outputs = 1;
};

class CallGenerator {
 public:
  int Between(int low, int high) { return low + static_cast<int>(engine_() % (high - low + 1)); }

  RandomCall For(const OpDef& def) {
    RandomCall call;
    const DType dtype = OneIn(2) ? DType::kFloat32 : AnyDType();
    const int rank = Between(0, 4);
    for (int i = 0,
             count = Between(def.inputs.min, std::min(def.inputs.max, std::max(def.inputs.min, 5)));
         i < count; ++i) {
      if (i >= def.inputs.min && OneIn(6)) {
        call.inputs.emplace_back();
      } else if (def.is_random != nullptr && i == def.inputs.max - 1) {
        call.inputs.emplace_back(Filled({DType::kInt64, {2}}));
      } else if (def.static_inputs.contains(i) && !OneIn(10)) {
        call.inputs.emplace_back(Filled({DType::kInt64, {Length(rank)}}));
      } else {
        const DType own = OneIn(6) ? DType::kInt64 : OneIn(10) ? AnyDType() : dtype;
        call.inputs.emplace_back(Filled({own, AnyShape(OneIn(3) ? Between(0, 2) : rank)}));
      }
    }
    for (const auto& [name, model] : def.attrs.all()) {
      if (std::ranges::count(def.required_attrs, name) > 0 || OneIn(4)) {
        call.attrs = call.attrs.With({{name, Like(model, rank)}});
      }
    }
    call.num_outputs = OneIn(2) ? 1 : Between(1, std::min(def.outputs.max, 3));
    return call;
  }

 private:
  bool OneIn(int n) { return Between(1, n) == 1; }
  DType AnyDType() { return kPlainDTypes[Between(0, std::size(kPlainDTypes) - 1)]; }

  // Often as long as a list of axes, of pads or of spatial sizes would be.
  int Length(int rank) {
    const int lengths[] = {0, 1, 1, rank, 2 * rank, rank - 2, rank - 2, 2 * rank - 4};
    return std::max(lengths[Between(0, 7)], 0);
  }

  // Small, or too large for any tensor.
  int64_t Number() {
    using Limits = std::numeric_limits<int64_t>;
    const int64_t extremes[] = {Limits::min(), Limits::max(), int64_t{1} << 50, int64_t{1} << 62};
    return OneIn(12) ? extremes[Between(0, 3)] : OneIn(2) ? 1 : Between(-2, 3);
  }

  Shape AnyShape(int rank) {
    Shape shape(rank);
    for (int64_t& size : shape) size = OneIn(2) ? Between(1, 2) : Between(0, 3);
    return shape;
  }

  Tensor Filled(const TensorType& type) {
    const Tensor tensor = *Tensor::Allocate(type);
    Visit(type.dtype, [&]<typename T>() {
      for (T& x : tensor.span<T>()) x = static_cast<T>(Number());
    });
    return tensor;
  }

  AttrValue Like(const AttrValue& model, int rank) {
    const char* words[] = {"reflect", "wrap", "edge",  "SAME_LOWER", "VALID",
                           "tanh",    "...i", "ij,jk", "LEFT",       "add"};
    return std::visit(
        absl::Overload{[&](int64_t) -> AttrValue { return Number(); },
                       [&](float) -> AttrValue { return static_cast<float>(Number()); },
                       [&](const std::string&) -> AttrValue {
                         return words[Between(0, std::size(words) - 1)];
                       },
                       [&](const Ints&) -> AttrValue {
                         return Filled({DType::kInt64, {Length(rank)}}).ToInts();
                       },
                       [&](const auto&) -> AttrValue { return Filled({AnyDType(), AnyShape(1)}); }},
        model);
  }

  std::mt19937 engine_{1};
};

bool LiesAt(const Tensor& part, const Tensor& whole, int64_t offset) {
  return offset >= 0 && offset + part.bytes() <= whole.bytes() &&
         (part.bytes() == 0 ||
          std::memcmp(part.data(), whole.data<char>() + offset, part.bytes()) == 0);
}

// Runs the kernel of `op` on dirty buffers, with output 0 on top of input `overwritten`, if that is
// not negative, and expects `results`.
void ExpectKernelGives(const OpContext& op, const Kernel& kernel, int overwritten,
                       const std::vector<Tensor>& results) {
  std::vector<Tensor> buffers;
  const auto dirty = [&](const TensorType& type) {
    const Tensor& buffer = buffers.emplace_back(*Tensor::Allocate(type));
    std::fill_n(buffer.data<char>(), buffer.bytes(), 0x55);
    return buffer.data();
  };
  std::vector<void*> outputs;
  for (const TensorType* type : op.outputs) outputs.push_back(dirty(*type));
  std::vector<const void*> inputs;
  for (int i = 0; i < op.num_inputs(); ++i) {
    const bool readable = op.has_input(i) && !op.def->type_only_inputs.contains(i);
    inputs.push_back(readable ? op.constant(i)->data() : nullptr);
  }
  if (overwritten >= 0) {
    inputs[overwritten] = std::memcpy(outputs[0], inputs[overwritten], op.output().bytes());
  }
  void* scratch = dirty({DType::kUint8, {kernel.traits().scratch_bytes}});
  ASSERT_TRUE(kernel.Run({inputs.data(), outputs.data(), scratch, nullptr}).ok());
  for (int i = 0; i < op.num_outputs; ++i) EXPECT_TRUE(Identical(buffers[i], results[i]));
}

// What a planner relies on: the types, the aliasing that `def` claims, and the kernel's traits.
void ExpectPromisesKept(const OpDef& def, const RandomCall& call,
                        const std::vector<Tensor>& results) {
  std::vector<ValueInfo> values;
  values.reserve(call.inputs.size());
  OpContext op{&def, def.defaults.With(call.attrs), {}, call.num_outputs};
  for (const std::optional<Tensor>& input : call.inputs) {
    if (input) values.push_back({input->type(), std::make_shared<Tensor>(*input)});
    op.inputs.push_back(input ? &values.back() : nullptr);
  }
  while (!op.inputs.empty() && op.inputs.back() == nullptr) op.inputs.pop_back();
  const Types types = *InferTypes(op);
  for (const TensorType& type : types) op.outputs.push_back(&type);
  for (int i = 0; i < op.num_outputs; ++i) EXPECT_EQ(types[i], results[i].type());
  EXPECT_GE(CostOf(op).flops, 0);

  const ByteOffsets views = (def.views ? def.views(op) : std::nullopt).value_or(ByteOffsets());
  for (int i = 0; i < views.size(); ++i) EXPECT_TRUE(LiesAt(results[i], *op.constant(0), views[i]));
  const ByteOffsets parts = (def.parts ? def.parts(op) : std::nullopt).value_or(ByteOffsets());
  for (int i = 0; i < parts.size(); ++i) EXPECT_TRUE(LiesAt(*op.constant(i), results[0], parts[i]));

  if (def.decompose || types[0].elements() == 0) return;
  const std::unique_ptr<Kernel> kernel = *reference::CreateKernel(op);
  for (int i = -1; i < op.num_inputs(); ++i) {
    if (i < 0 || kernel->traits().overwritable.contains(i)) {
      ExpectKernelGives(op, *kernel, i, results);
    }
  }
}

TEST(EveryOp, RefusesACallOrKeepsItsPromises) {
  std::vector<std::string_view> never_accepted;
  for (const OpDef& def : AllOps()) {
    if (def.name.starts_with("plait.") && (!def.is_public || !def.decompose || def.inputs.min > 3))
      continue;
    if (!def.blocks.empty()) continue;
    CallGenerator generator;
    int accepted = 0;
    // Some ops accept few random calls, so they get more.
    for (int i = 0; i < 500 || (accepted < 100 && i < 30000); ++i) {
      const RandomCall call = generator.For(def);
      SCOPED_TRACE(testing::Message() << def.name << ", call " << i);
      constexpr int kOldestOpset = 6;  // legacy_test.cc has those before.
      const int opset = def.upgrade ? generator.Between(kOldestOpset, kNewestOpset) : kNewestOpset;
      const auto results =
          reference::Evaluate(def, call.inputs, call.attrs, call.num_outputs, opset);
      accepted += results.ok() ? 1 : 0;
      if (results.ok() && def.infer && !def.expand && opset >= def.since)
        ExpectPromisesKept(def, call, *results);
    }
    if (accepted == 0) never_accepted.push_back(def.name);
  }
  // Those want strings, sequences, or many operands that agree. tests/onnx_mutations_test.py starts
  // from valid calls, and so reaches them.
  EXPECT_LE(never_accepted.size(), 22) << testing::PrintToString(never_accepted);
}

}  // namespace
}  // namespace plait
