// Elementwise ops that are not float32 throughout, and running sums.

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <string_view>
#include <utility>

#include "absl/strings/str_split.h"
#include "device/error.h"
#include "ops/axes.h"
#include "ops/cpu/broadcast.h"
#include "ops/cpu/families.h"
#include "ops/cpu/simd_typed.h"

namespace plait::cpu {
namespace {

constexpr int kMaxMapInputs = 3;
constexpr int64_t kMapTile = 1024;

MapLoop MapLoopOf(const OpContext& op, const TypedSimd& simd) {
  return simd.find_map(op.def->name, op.dtype(op.num_inputs() - 1), op.output().dtype);
}

// An input that repeats along a row is written out, so that every loop has one form.
class Repetition {
 public:
  // `count` is never more than it was in the first call for this element.
  const void* Of(const char* element, int64_t size, int64_t count) {
    if (std::exchange(element_, element) != element) {
      if (size == 1) Fill<uint8_t>(count);
      if (size == 4) Fill<uint32_t>(count);
      if (size == 8) Fill<uint64_t>(count);
    }
    return tile_;
  }

 private:
  template <typename Word>
  void Fill(int64_t count) {
    std::fill_n(reinterpret_cast<Word*>(tile_), count, *reinterpret_cast<const Word*>(element_));
  }

  const char* element_ = nullptr;
  alignas(64) std::byte tile_[kMapTile * sizeof(uint64_t)];
};

class TypedMap {
 public:
  TypedMap(const OpContext& op, MapLoop loop, int tasks)
      : loop_(loop), planes_(BroadcastPlanes(op)), inputs_(op.num_inputs()), tasks_(tasks) {
    for (int i = 0; i < inputs_; ++i) sizes_[i] = SizeOf(op.dtype(i));
    sizes_[inputs_] = SizeOf(op.output().dtype);
  }

  absl::Status operator()(const KernelArgs& args) const {
    std::atomic<bool> defined = true;
    RunTasks(args, tasks_, [&](int task) {
      planes_.ForEachBlockInShare(task, tasks_, [&](int64_t plane, Range rows, Range columns) {
        if (!RunBlock(args, plane, rows, columns)) defined = false;
      });
    });
    return defined ? absl::OkStatus() : Invalid("integer division by zero");
  }

 private:
  bool RunBlock(const KernelArgs& args, int64_t plane, Range rows, Range columns) const {
    Repetition repetitions[kMaxMapInputs];
    int64_t starts[kMaxMapInputs + 1];
    for (int i = 0; i <= inputs_; ++i) starts[i] = planes_.Offset(i, plane);
    for (int64_t row = rows.begin; row < rows.end; ++row) {
      for (int64_t column = columns.begin; column < columns.end; column += kMapTile) {
        const auto offset = [&](int i) {
          return (starts[i] + row * planes_.row_stride(i) + column * planes_.column_stride(i)) *
                 sizes_[i];
        };
        const int64_t count = std::min(kMapTile, columns.end - column);
        const void* x[kMaxMapInputs];
        for (int i = 0; i < inputs_; ++i) {
          const char* first = args.input<char>(i) + offset(i);
          x[i] = planes_.column_stride(i) != 0 ? first : repetitions[i].Of(first, sizes_[i], count);
        }
        if (!loop_(x, args.output<char>() + offset(inputs_), count)) return false;
      }
    }
    return true;
  }

  MapLoop loop_;
  Planes planes_;
  int inputs_;
  int tasks_;
  int64_t sizes_[kMaxMapInputs + 1] = {};  // Of an element of each input, and then of the output.
};

KernelOr CreateTypedMap(const OpContext& op, const Kernels& kernels) {
  KernelTraits traits = kernels.TraitsFor(op);
  for (int i = 0; i < op.num_inputs(); ++i) {
    if (op.type(i) == op.output()) traits.overwritable.insert(i);
  }
  return MakeKernel(
      traits, TypedMap(op, MapLoopOf(op, TypedSimd::Select(kernels.portable())), traits.tasks));
}

// Its one operand lies as its result does, so each task has a single run.
KernelOr CreateCast(const OpContext& op, const Kernels& kernels) {
  KernelTraits traits = kernels.TraitsFor(op);
  if (op.type(0) == op.output()) traits.overwritable = {0};
  return MakeKernel(traits,
                    [cast = MapLoopOf(op, TypedSimd::Select(kernels.portable())),
                     from_size = SizeOf(op.dtype(0)), to_size = SizeOf(op.output().dtype),
                     count = op.output().elements(), tasks = traits.tasks](const KernelArgs& args) {
                      RunTasks(args, tasks, [&](int task) {
                        const Range share = Share(count, task, tasks, kLineBytes);
                        const void* x = args.input<char>(0) + share.begin * from_size;
                        cast(&x, args.output<char>() + share.begin * to_size, share.size());
                      });
                    });
}

bool HasMapLoop(const OpContext& op) {
  if (op.def->inputs.max == kVariadic && op.num_inputs() != 2) return false;
  if (op.def->name == "Mod" && op.attrs.Int("fmod") != 0) return false;
  if (op.def->name == "IsInf" &&
      (op.attrs.Int("detect_negative") == 0 || op.attrs.Int("detect_positive") == 0))
    return false;
  return MapLoopOf(op, TypedSimd::Select(/*portable=*/true)) != nullptr;
}

KernelOr CreateCumSum(const OpContext& op, const Kernels& kernels) {
  const Dims shape = op.shape(0);
  const int64_t axis = (*ListedAxes(op, 1, {}))[0];
  const int64_t length = shape[axis];
  const int64_t inner = NumElements(shape.subspan(axis + 1));
  KernelTraits traits = kernels.TraitsFor(op);
  traits.overwritable = {0};
  return MakeKernel(
      traits,
      [sum = TypedSimd::Select(kernels.portable()).find_running_sum(op.dtype(0)),
       lanes = Planes({NumElements(shape.first(axis)), inner}, {{inner, 1}}), length, inner,
       size = SizeOf(op.dtype(0)), reverse = op.attrs.Int("reverse") != 0,
       exclusive = op.attrs.Int("exclusive") != 0, tasks = traits.tasks](const KernelArgs& args) {
        RunTasks(args, tasks, [&](int task) {
          lanes.ForEachBlockInShare(task, tasks, [&](int64_t, Range outer, Range columns) {
            for (int64_t i = outer.begin; i < outer.end; ++i) {
              const int64_t row = i * length + (reverse ? length - 1 : 0);
              const int64_t offset = (row * inner + columns.begin) * size;
              sum({args.input<char>(0) + offset, args.output<char>() + offset, length,
                   columns.size(), reverse ? -inner : inner, exclusive});
            }
          });
        });
      });
}

bool HasRunningSum(const OpContext& op) {
  return TypedSimd::Select(/*portable=*/true).find_running_sum(op.dtype(0)) != nullptr;
}

}  // namespace

void AddTyped(std::vector<TunedKernel>& table) {
  constexpr std::string_view kMapped =
      "Abs Add And BitwiseAnd BitwiseNot BitwiseOr BitwiseXor Div Equal Greater GreaterOrEqual "
      "IsInf IsNaN Less LessOrEqual Max Min Mod Mul Neg Not Or Sub Where Xor";
  for (const std::string_view op : absl::StrSplit(kMapped, ' ')) {
    table.push_back({op, CreateTypedMap, HasMapLoop});
  }
  table.push_back({"Cast", CreateCast, HasMapLoop});
  table.push_back({"CumSum", CreateCumSum, HasRunningSum});
}

}  // namespace plait::cpu
