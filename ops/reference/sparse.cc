#include "ops/sparse.h"

#include <algorithm>
#include <utility>

#include "device/error.h"
#include "ops/operands.h"
#include "ops/reference/bytes.h"
#include "ops/reference/families.h"
#include "ops/reference/view.h"

namespace plait::reference {
namespace {

// Says which variables hold the indices, if they have names.
std::string IndexNames(const OpContext& op) {
  std::string names;
  for (int i = 0; i + 1 < op.num_inputs(); ++i) {
    if (op.inputs[i]->name.empty()) continue;
    absl::StrAppend(&names, names.empty() ? "\"" : ", \"", op.inputs[i]->name, "\"");
  }
  return names;
}

// A kernel that checks its pattern, and then calls `body(args, pattern)`.
template <typename Body>
std::unique_ptr<Kernel> CheckingKernel(KernelTraits traits, const SparsePattern& unlocated,
                                       Body body) {
  return MakeKernel(std::move(traits), [unlocated, body](const KernelArgs& args) -> absl::Status {
    const SparsePattern pattern = Located(unlocated, args);
    RETURN_IF_ERROR(pattern.Check());
    body(args, pattern);
    return absl::OkStatus();
  });
}

std::unique_ptr<Kernel> CreateCooIndices(const OpContext& op) {
  return MakeKernel({}, [shape = *StaticInts(op, 1), type = op.type(0),
                         names = IndexNames(op)](const KernelArgs& args) {
    return Within(names, SplitIndices(shape, type, args.input(0), args.output(0), args.output(1)));
  });
}

std::unique_ptr<Kernel> CreateCsrIndices(const OpContext& op) {
  const Shape shape = *StaticInts(op, 2);
  const SparsePattern pattern = {SparseLayout::kCsr, op.dtype(0), HeightOf(shape), shape.back(),
                                 op.type(1).elements()};
  return MakeKernel({}, [pattern, names = IndexNames(op), offset_bytes = op.type(0).bytes(),
                         column_bytes = op.type(1).bytes()](const KernelArgs& args) {
    CopyBytes(args.output(0), args.input(0), offset_bytes);
    CopyBytes(args.output(1), args.input(1), column_bytes);
    return Within(names, Located(pattern, args).Check());
  });
}

std::unique_ptr<Kernel> CreateSparseCoordinates(const OpContext& op) {
  return CheckingKernel(
      {}, PatternOf(op, 3),
      [shape = *StaticInts(op, 3)](const KernelArgs& args, const SparsePattern& pattern) {
        pattern.WriteCoordinates(shape, args.output<int64_t>());
      });
}

std::unique_ptr<Kernel> CreateSparseSpread(const OpContext& op) {
  return CheckingKernel(
      {}, PatternOf(op, 3),
      [dtype = op.dtype(2)](const KernelArgs& args, const SparsePattern& pattern) {
        pattern.Spread(dtype, args.input(2), args.output());
      });
}

// Each result is summed in the order of its entries.
template <typename C>
std::unique_ptr<Kernel> SparseProductKernel(const OpContext& op) {
  const SparsePattern entries = PatternOf(op, op.output().shape[0], op.shape(3)[0]);
  const int64_t columns = op.shape(3)[1];
  const int64_t total = op.output().elements();
  const View<C> values(op.type(2)), x(op.type(3)), y(op.output());
  const KernelTraits traits = {.scratch_bytes = total * int64_t{sizeof(C)}};
  return CheckingKernel(traits, entries, [=](const KernelArgs& args, const SparsePattern& pattern) {
    auto* sums = static_cast<C*>(args.scratch);
    std::fill_n(sums, total, 0);
    pattern.ForEach([&](int64_t entry, int64_t row, int64_t column) {
      const C value = values.Read(args.input(2), entry);
      C* sum = sums + row * columns;
      x.ForEach(args.input(3), column * columns, columns, [&](C term) { *sum++ += value * term; });
    });
    y.Generate(args.output(), 0, total, [&](int64_t i) { return sums[i]; });
  });
}

std::unique_ptr<Kernel> CreateSparseProduct(const OpContext& op) {
  return IsFloat(op.dtype(3)) ? SparseProductKernel<double>(op)
                              : SparseProductKernel<Wrapping<int64_t>>(op);
}

std::unique_ptr<Kernel> CreateSampledProduct(const OpContext& op) {
  const SparsePattern entries = PatternOf(op, op.shape(2)[0], op.shape(3)[0]);
  const int64_t depth = op.shape(3)[1];
  const View<double> a(op.type(2)), b(op.type(3)), y(op.output());
  return CheckingKernel({}, entries, [=](const KernelArgs& args, const SparsePattern& pattern) {
    pattern.ForEach([&](int64_t entry, int64_t row, int64_t column) {
      double sum = 0;
      ForEachChunk(depth, [&](int64_t first, int64_t count) {
        Chunk<double> left, right;
        a.Read(args.input(2), row * depth + first, count, left.data());
        b.Read(args.input(3), column * depth + first, count, right.data());
        for (int64_t i = 0; i < count; ++i) sum += left[i] * right[i];
      });
      y.Write(args.output(), entry, sum);
    });
  });
}

}  // namespace

void RegisterSparseKernels(std::vector<KernelDef>& kernels) {
  kernels.push_back({"plait.CooIndices", CreateCooIndices});
  kernels.push_back({"plait.CsrIndices", CreateCsrIndices});
  kernels.push_back({"plait.SparseCoordinates", CreateSparseCoordinates});
  kernels.push_back({"plait.SparseSpread", CreateSparseSpread});
  kernels.push_back({"plait.SparseProduct", CreateSparseProduct});
  kernels.push_back({"plait.SampledProduct", CreateSampledProduct});
}

}  // namespace plait::reference
