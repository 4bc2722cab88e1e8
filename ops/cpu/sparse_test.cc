// The sparse products, on every instruction set, against the reference tier's dense MatMul.

#include "tensor/sparse.h"

#include <algorithm>
#include <array>
#include <memory>
#include <numeric>
#include <random>
#include <vector>

#include "device/cpu/cpu_platform.h"
#include "device/cpu/test_thread_pool.h"
#include "device/error.h"
#include "gtest/gtest.h"
#include "ops/cpu/instruction_set_testing.h"
#include "ops/cpu/kernels.h"
#include "ops/reference/evaluate.h"
#include "ops/registry.h"

namespace plait::cpu {
namespace {

using Tensors = std::vector<Tensor>;

Tensors Reference(std::string_view type, const Tensors& inputs, const Attributes& attrs = {},
                  int outputs = 1) {
  const std::vector<std::optional<Tensor>> given(inputs.begin(), inputs.end());
  return reference::Evaluate(*FindOp(type), given, attrs, outputs).value();
}

Tensor CastTo(DType dtype, const Tensor& x) {
  return Reference("Cast", {x}, {{"to", static_cast<int64_t>(dtype)}})[0];
}

enum class Order : uint8_t { kShuffled, kSortedCoo, kCsr, kCsc };

class SparseKernel : public OnInstructionSet {
 protected:
  // Small whole numbers have the same sum in any order. Divided by 7, they do not.
  Tensor Numbers(DType dtype, const Shape& shape) {
    std::vector<double> numbers(NumElements(shape));
    for (double& x : numbers) x = (static_cast<int>(random_() % 9) - 4) / divisor_;
    return CastTo(dtype, Tensor::Of<double>(shape, numbers));
  }

  // With repeats and empty rows. Row 1 has about half of the entries.
  Tensor Matrix(const TensorType& type, int64_t count, Order order, DType index_type) {
    const int64_t height = type.shape[0], width = type.shape[1];
    std::vector<int64_t> rows(count), columns(count);
    for (int64_t& row : rows) row = random_() % 2 == 0 ? 1 : random_() % height / 3 * 3;
    for (int64_t& column : columns) column = static_cast<int64_t>(random_() % width);
    std::vector<int64_t>& major = order == Order::kCsc ? columns : rows;
    if (order != Order::kShuffled) std::ranges::sort(major);
    if (order >= Order::kCsr) {
      std::vector<int64_t> offsets((order == Order::kCsc ? width : height) + 1);
      for (int64_t line : major) ++offsets[line + 1];
      std::partial_sum(offsets.begin(), offsets.end(), offsets.begin());
      major = offsets;
    }
    const SparseLayout layout = order == Order::kCsr   ? SparseLayout::kCsr
                                : order == Order::kCsc ? SparseLayout::kCsc
                                                       : SparseLayout::kCoo;
    return *MakeSparse({type.shape, layout, CastTo(index_type, Tensor::Vector<int64_t>(rows)),
                        CastTo(index_type, Tensor::Vector<int64_t>(columns)),
                        Numbers(type.dtype, {count})});
  }

  // The kernel's maker is given the first `known` inputs.
  absl::StatusOr<Tensor> Tuned(std::string_view type, const Tensors& inputs,
                               const Attributes& attrs, int known, int threads) {
    std::vector<ValueInfo> values(inputs.size());
    std::vector<const void*> addresses;
    OpContext op{FindOp(type), attrs};
    for (int i = 0; i < std::ssize(inputs); ++i) {
      values[i] = {inputs[i].type(), i < known ? std::make_shared<Tensor>(inputs[i]) : nullptr};
      op.inputs.push_back(&values[i]);
      addresses.push_back(inputs[i].data());
    }
    Tensor result = Dirty(InferTypes(op).value()[0]);
    op.outputs = {&result.type()};
    const Kernels kernels(KernelTier::kTuned, threads, HostContext());
    EXPECT_TRUE(kernels.Has(op));
    const std::unique_ptr<Kernel> kernel = *kernels.Create(op);
    most_tasks_ = std::max(most_tasks_, kernel->traits().tasks);
    const Tensor scratch = Dirty({DType::kUint8, {kernel->traits().scratch_bytes}});
    void* output = result.data();
    RETURN_IF_ERROR(kernel->Run({addresses.data(), &output, scratch.data(), pool_.get()}));
    return result;
  }

  void ExpectProducts(const TensorType& type, int64_t count, int64_t n, DType index_type) {
    const Tensor x = Numbers(type.dtype, {type.shape[1], n});
    const Tensor dy = Numbers(type.dtype, {type.shape[0], n});
    for (Order order : {Order::kShuffled, Order::kSortedCoo, Order::kCsr, Order::kCsc}) {
      SCOPED_TRACE(testing::Message() << type.ToString() << " by " << n << ", order "
                                      << static_cast<int>(order) << ", " << Name(index_type));
      const Tensor matrix = Matrix(type, count, order, index_type);
      const Tensors parts = Reference("plait.SparseUnpack", {matrix}, {}, 4);
      const Tensor product = Reference("MatMul", {*DenseFromSparse(AsSparse(matrix)), x})[0];
      for (int known : {0, 2, 3}) {
        Expect("plait.SparseProduct", {parts[0], parts[1], parts[2], x},
               {{"height", type.shape[0]}}, known, product);
      }
      const Tensors operands = {parts[0], parts[1], dy, x};
      Expect("plait.SampledProduct", operands, {}, 0,
             Reference("plait.SampledProduct", operands)[0]);
    }
  }

  double divisor_ = 1;
  int most_tasks_ = 0;

 private:
  static constexpr int kThreads = 3;

  static Tensor Dirty(const TensorType& type) {
    const Tensor tensor = *Tensor::Allocate(type);
    std::fill_n(tensor.data<char>(), tensor.bytes(), -1);
    return tensor;
  }

  void Expect(std::string_view type, const Tensors& inputs, const Attributes& attrs, int known,
              const Tensor& expected) {
    const Tensor alone = Tuned(type, inputs, attrs, known, 1).value();
    EXPECT_TRUE(divisor_ != 1 || alone.ToDoubles() == expected.ToDoubles()) << type << known;
    EXPECT_TRUE(Identical(alone, Tuned(type, inputs, attrs, known, kThreads).value()))
        << type << known;
  }

  std::mt19937 random_{1};
  std::shared_ptr<ThreadPool> pool_ = ShufflingThreadPool(kThreads);
};

TEST_P(SparseKernel, IsRightAtEveryWidth) {
  for (DType dtype : {DType::kFloat32, DType::kFloat64}) {
    for (int64_t n : {1, 2, 3, 4, 5, 8, 9, 15, 16, 17, 24, 32, 33, 48, 63, 64, 65, 130}) {
      ExpectProducts({dtype, {11, 7}}, 1, n, DType::kInt32);
      ExpectProducts({dtype, {40, 23}}, 150, n, n % 2 == 0 ? DType::kInt32 : DType::kInt64);
    }
  }
}

TEST_P(SparseKernel, IsRightOnLongRowsAndLargeMatrices) {
  ExpectProducts({DType::kFloat32, {700, 50}}, 20000, 1, DType::kInt32);
  ExpectProducts({DType::kFloat32, {4, 8000}}, 3000, 40, DType::kInt32);
  ExpectProducts({DType::kFloat64, {8000, 4}}, 3000, 20, DType::kInt64);
}

TEST_P(SparseKernel, GivesTheSameBitsOnAnyNumberOfThreads) {
  divisor_ = 7;
  for (int64_t n : {1, 6, 70}) {
    most_tasks_ = 0;
    ExpectProducts({DType::kFloat32, {500, 30}}, 20000, n, DType::kInt32);
    EXPECT_GT(most_tasks_, 1);
  }
}

TEST_P(SparseKernel, RefusesAnIndexOutOfRangeWhereverItIs) {
  constexpr int64_t kSize = 300, kCount = 2000;
  for (int trial = 0; trial < 240; ++trial) {
    const auto order = static_cast<Order>(trial % 4);
    const int64_t n = std::array{1, 4, 70}[trial % 3];
    const Tensor x = Numbers(DType::kFloat32, {kSize, n});
    const Tensor matrix = Matrix({DType::kFloat32, {kSize, kSize}}, kCount, order,
                                 trial % 5 < 3 ? DType::kInt32 : DType::kInt64);
    const Tensors parts = Reference("plait.SparseUnpack", {matrix}, {}, 4);
    const bool in_rows = order == Order::kCsc || (order != Order::kCsr && trial % 7 < 3);
    const Tensor& index = parts[in_rows ? 0 : 1];
    const Tensor bad = Tensor::Scalar<int64_t>(trial % 11 < 5 ? kSize : -trial);
    index.Slice(0, trial * 997 % kCount, 1).CopyFrom(CastTo(index.dtype(), bad).Reshape({1}));
    EXPECT_FALSE(
        Tuned("plait.SparseProduct", {parts[0], parts[1], parts[2], x}, {{"height", kSize}}, 0, 2)
            .ok())
        << trial;
    EXPECT_FALSE(Tuned("plait.SampledProduct", {parts[0], parts[1], x, x}, {}, 0, 2).ok()) << trial;
  }
}

INSTANTIATE_TEST_SUITE_P(On, SparseKernel, testing::Values(HWY_SSE2, HWY_AVX2, HWY_AVX3),
                         OnInstructionSet::NameOfTarget);

}  // namespace
}  // namespace plait::cpu
