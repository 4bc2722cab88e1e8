// Each quantized kernel must give the bits of the reference tier, on every instruction set.

#include "ops/quantization.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <memory>
#include <numeric>
#include <optional>
#include <random>
#include <vector>

#include "device/cpu/cpu_platform.h"
#include "device/cpu/test_thread_pool.h"
#include "gtest/gtest.h"
#include "ops/convolution.h"
#include "ops/cpu/instruction_set_testing.h"
#include "ops/cpu/kernels.h"
#include "ops/cpu/simd_integers.h"
#include "ops/reference/evaluate.h"
#include "ops/registry.h"
#include "ops/window_gradient.h"

namespace plait::cpu {
namespace {

using Inputs = std::vector<std::optional<Tensor>>;
using Limits = std::numeric_limits<float>;

constexpr DType kByteTypes[] = {DType::kUint8, DType::kInt8};

class QuantizedKernel : public OnInstructionSet {
 protected:
  void SetUp() override {
    OnInstructionSet::SetUp();
    if (IsSkipped()) return;
    const IntegerSimd simd = IntegerSimd::Select(/*portable=*/false);
    ASSERT_EQ(simd.step_depth, GetParam() == HWY_AVX3_DL ? 4 : 2);
    ASSERT_EQ(simd.lanes, GetParam() == HWY_SSE2 ? 4 : GetParam() == HWY_AVX2 ? 8 : 16);
  }

  Tensor Bits(DType dtype, Shape shape) {
    const Tensor tensor = *Tensor::Allocate({dtype, std::move(shape)});
    std::generate_n(tensor.data<uint8_t>(), tensor.bytes(), std::ref(random_));
    return tensor;
  }

  // Multiples of a quarter, so that many quotients are ties.
  Tensor Reals(Shape shape, int most) {
    const Tensor tensor = *Tensor::Allocate({DType::kFloat32, std::move(shape)});
    for (float& x : tensor.span<float>()) x = static_cast<float>(random_() % (8 * most)) / 4 - most;
    return tensor;
  }

  // Gives a scaled product the inputs that quantize it, so that few results saturate.
  void Requantize(Inputs& inputs, DType dtype) {
    inputs.resize(integer_matmul::kYScale);
    inputs[integer_matmul::kOffset].reset();
    inputs.insert(inputs.end(), {Tensor::Scalar(3001.0F), Bits(dtype, {})});
  }

  // With the inputs known to the kernel's maker, and not, unless it then `declines`.
  void ExpectExact(std::string_view type, const Inputs& inputs, const Attributes& attrs = {},
                   bool declines = false) {
    const OpDef& def = *FindOp(type);
    const std::vector<Tensor> expected = *reference::Evaluate(def, inputs, attrs, def.outputs.min);
    for (const bool known : {true, false}) {
      std::vector<ValueInfo> values(inputs.size());
      OpContext op{&def, def.defaults.With(attrs), {}, def.outputs.min};
      std::vector<const void*> addresses;
      for (size_t i = 0; i < inputs.size(); ++i) {
        const std::optional<Tensor>& input = inputs[i];
        if (input) values[i] = {input->type(), known ? std::make_shared<Tensor>(*input) : nullptr};
        op.inputs.push_back(input ? &values[i] : nullptr);
        addresses.push_back(input ? input->data() : nullptr);
      }
      for (const Tensor& result : expected) op.outputs.push_back(&result.type());
      for (const int threads : {1, kThreads}) {
        const Kernels kernels(KernelTier::kTuned, threads, HostContext());
        ASSERT_EQ(kernels.Has(op), known || !declines);
        if (kernels.Has(op)) ExpectGives(**kernels.Create(op), addresses, expected);
      }
    }
  }

 private:
  static constexpr int kThreads = 4;

  void ExpectGives(const Kernel& kernel, const std::vector<const void*>& inputs,
                   const std::vector<Tensor>& expected) {
    std::vector<Tensor> results;
    std::vector<void*> outputs;
    for (const Tensor& like : expected) {
      outputs.push_back(results.emplace_back(Bits(like.dtype(), like.shape())).data());
    }
    const Tensor scratch = Bits(DType::kUint8, {kernel.traits().scratch_bytes});
    ASSERT_TRUE(kernel.Run({inputs.data(), outputs.data(), scratch.data(), pool_.get()}).ok());
    for (size_t i = 0; i < results.size(); ++i) {
      EXPECT_TRUE(AreSame(results[i], expected[i]))
          << "output " << i << ", " << expected[i].type().ToString();
    }
  }

  // But for the payloads of NaNs.
  static bool AreSame(const Tensor& a, const Tensor& b) {
    return std::ranges::equal(a.ToDoubles(), b.ToDoubles(), [](double x, double y) {
      return std::isnan(x) ? std::isnan(y) : x == y && std::signbit(x) == std::signbit(y);
    });
  }

  std::mt19937 random_{1};
  std::shared_ptr<ThreadPool> pool_ = ShufflingThreadPool(kThreads);
};

TEST_P(QuantizedKernel, MultipliesEverySizeOfTile) {
  for (int64_t i = 0; i < 96; ++i) {
    const int64_t rows = 1 + i % 13;
    const int64_t depth = 1 + i * 7 % 71;
    const int64_t columns = 1 + i * 11 % 83;
    const DType a = kByteTypes[i % 2];
    const DType b = kByteTypes[i / 2 % 2];
    const Shape per_column = i % 5 == 0 ? Shape() : Shape{columns};
    Inputs inputs = {Bits(a, {rows, depth}),
                     Bits(b, {depth, columns}),
                     Bits(a, i % 3 == 0 ? Shape() : Shape{rows, 1}),
                     Bits(b, per_column),
                     Bits(DType::kInt32, per_column),
                     Reals(per_column, 9),
                     Reals(per_column, 1000)};
    inputs.resize(4 + i / 4 % 4);
    if (i % 3 == 1 && inputs.size() > 5) Requantize(inputs, b);
    if (inputs.size() > 5 && i % 7 < 3) inputs[integer_matmul::kOffset].reset();
    SCOPED_TRACE(i);
    ExpectExact("plait.IntegerMatMul", inputs);
  }
}

TEST_P(QuantizedKernel, MultipliesStacksBlocksAndShares) {
  const std::array<Shape, 4> cases[] = {
      {{{2, 3, 5, 9}, {9, 7}, {2, 1, 5, 1}, {7}}},    {{{2, 1, 5, 9}, {3, 9, 7}, {}, {3, 1, 7}}},
      {{{4, 1, 9}, {4, 9, 1}, {4, 1, 1}, {4, 1, 1}}}, {{{700, 250}, {250, 20}, {700, 1}, {}}},
      {{{30, 400}, {400, 330}, {}, {330}}},           {{{60, 400}, {400, 100}, {}, {100}}},
  };
  for (const auto& [a, b, a_zero, b_zero] : cases) {
    ExpectExact("plait.IntegerMatMul", {Bits(DType::kUint8, a), Bits(DType::kInt8, b),
                                        Bits(DType::kUint8, a_zero), Bits(DType::kInt8, b_zero)});
  }
}

TEST_P(QuantizedKernel, MultipliesByFiltersThatItCanPack) {
  ExpectExact("plait.IntegerMatMul",
              {Bits(DType::kInt8, {2, 7, 15}), Bits(DType::kUint8, {2, 19, 5, 3}),
               Bits(DType::kInt8, {}), Bits(DType::kUint8, {2, 1, 19})},
              {{"filters", 1}}, /*declines=*/true);
}

TEST_P(QuantizedKernel, SlidesAWindowOverAnImage) {
  for (int64_t i = 0; i < 48; ++i) {
    const bool depthwise = i % 3 != 0;
    const int64_t channels = 2 + i * 13 % 75;
    const int64_t columns = depthwise ? channels : 1 + i * 11 % 83;
    const Shape image = {1 + i % 2, 5 + i % 7, 6 + i * 5 % 23, channels};
    const Shape kernel = {1 + i % 3, 1 + i / 3 % 3};
    const Attributes sliding = WindowAttributes().With({{"strides", Ints{1 + i / 4 % 2, 1 + i % 2}},
                                                        {"dilations", Ints{1, 1 + i % 5 / 4}},
                                                        {"pads", Ints{i % 4, i % 3, 1, i % 5}}});
    const Window window = *ResolveWindow(sliding, {image[1], image[2]}, kernel);
    const DType a = kByteTypes[i % 2];
    const DType b = kByteTypes[i / 2 % 2];
    const Shape per_column = i % 5 == 0 ? Shape() : Shape{1, 1, columns};
    Inputs inputs = {Bits(a, image),
                     Bits(b, {1, columns, depthwise ? 1 : channels, NumElements(kernel)}),
                     Bits(a, {}),
                     Bits(b, per_column),
                     Bits(DType::kInt32, per_column),
                     Reals(per_column, 9),
                     Reals(per_column, 1000)};
    inputs.resize(4 + i / 4 % 4);
    if (i % 7 < 4 && inputs.size() > 5) Requantize(inputs, b);
    SCOPED_TRACE(i);
    ExpectExact("plait.IntegerMatMul", inputs,
                AttributesOf(window).With({{"filters", 1}, {"depthwise", depthwise ? 1 : 0}}),
                /*declines=*/!depthwise);
  }
}

TEST_P(QuantizedKernel, NeverSaturatesAndWrapsAt32Bits) {
  for (const int64_t depth : {2, 70001}) {
    const Tensor a = Tensor::Of<uint8_t>({1, depth}, std::vector<uint8_t>(depth, 255));
    const Tensor b = Tensor::Of<int8_t>({depth, 1}, std::vector<int8_t>(depth, -128));
    ExpectExact("plait.IntegerMatMul",
                {a, b, Tensor::Scalar<uint8_t>(0), Tensor::Scalar<int8_t>(127)});
  }
}

TEST_P(QuantizedKernel, ConvertsWithScalesThatBroadcast) {
  const std::pair<Shape, Shape> cases[] = {
      {{}, {}},      {{37}, {}},        {{5, 37}, {37}},  {{3, 5, 21}, {5, 1}},
      {{50001}, {}}, {{900, 50}, {50}}, {{7, 1}, {7, 1}}, {{4, 3, 18}, {4, 1, 18}}};
  for (const auto& [shape, scales] : cases) {
    for (const DType dtype : kByteTypes) {
      ExpectExact("plait.Quantize", {Reals(shape, 300), Reals(scales, 3), Bits(dtype, scales)});
      ExpectExact("plait.Dequantize", {Bits(dtype, shape), Reals(scales, 3), Bits(dtype, {})});
      ExpectExact("plait.Dequantize", {Bits(dtype, shape), Reals({}, 3), Bits(dtype, scales)});
    }
  }
}

TEST_P(QuantizedKernel, ConvertsAnyBits) {
  const Tensor any = Bits(DType::kFloat32, {40001});
  std::ranges::copy(std::array{Limits::infinity(), -Limits::infinity(), 0x1p31F, -0x1p31F, -0.0F},
                    any.data<float>());
  for (const DType dtype : kByteTypes) {
    ExpectExact("plait.Quantize", {any, Tensor::Scalar(0.3F), Bits(dtype, {})});
  }
  ExpectExact("Cast", {any}, {{"to", static_cast<int64_t>(DType::kInt32)}});
  ExpectExact("Cast", {Bits(DType::kInt32, {40001})},
              {{"to", static_cast<int64_t>(DType::kFloat32)}});
}

TEST_P(QuantizedKernel, CastsEverySixteenBitFloatAndEveryTie) {
  const auto to = [](DType dtype) { return Attributes{{"to", static_cast<int64_t>(dtype)}}; };
  for (const DType half : {DType::kFloat16, DType::kBFloat16}) {
    const Tensor all = *Tensor::Allocate({half, {1 << 16}});
    std::iota(all.data<uint16_t>(), all.data<uint16_t>() + all.elements(), 0);
    ExpectExact("Cast", {all}, to(DType::kFloat32));

    const std::vector<double> numbers = all.ToDoubles();
    std::vector<float> near;
    for (size_t i = 0; i + 1 < numbers.size(); ++i) {
      const auto tie = static_cast<float>(std::midpoint(numbers[i], numbers[i + 1]));
      near.insert(near.end(), {static_cast<float>(numbers[i]), tie, std::nextafter(tie, 0.0F),
                               std::nextafter(tie, 2 * tie)});
    }
    near.insert(near.end(), {65519.0F, 65520.0F, Limits::max()});
    ExpectExact("Cast", {Tensor::Vector<float>(near)}, to(half));
    ExpectExact("Cast", {Bits(DType::kFloat32, {40001})}, to(half));
  }
}

TEST_P(QuantizedKernel, FindsItsOwnScale) {
  for (const int64_t size : {1, 37, 50001}) {
    for (const float last : {0.0F, 11.0F, -11.0F, Limits::denorm_min(), Limits::infinity(),
                             -Limits::infinity(), Limits::quiet_NaN()}) {
      const Tensor x = Reals({size}, 5);
      x.span<float>().back() = last;
      ExpectExact("DynamicQuantizeLinear", {x});
    }
  }
}

INSTANTIATE_TEST_SUITE_P(On, QuantizedKernel,
                         testing::Values(HWY_SSE2, HWY_AVX2, HWY_AVX3, HWY_AVX3_DL),
                         OnInstructionSet::NameOfTarget);

}  // namespace
}  // namespace plait::cpu
