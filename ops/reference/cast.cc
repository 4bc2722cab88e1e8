#include <algorithm>
#include <array>
#include <functional>
#include <string_view>
#include <type_traits>

#include "absl/strings/numbers.h"
#include "device/error.h"
#include "ops/reference/bytes.h"
#include "ops/reference/families.h"
#include "ops/reference/view.h"
#include "tensor/narrow.h"
#include "tensor/strings.h"

namespace plait::reference {
namespace {

// A cast reads elements as a compute type, and writes them from it.
template <typename C>
using CastReader = std::function<absl::Status(const void*, int64_t first, int64_t count, C*)>;
template <typename C>
using CastWriter = std::function<void(void*, int64_t first, int64_t count, const C*)>;

bool ParseNumber(std::string_view text, double& number) { return absl::SimpleAtod(text, &number); }

// A whole number wraps, as it does from an i64, and a fraction is dropped.
template <typename Integer>
bool ParseNumber(std::string_view text, Integer& number) {
  if (absl::SimpleAtoi(text, &number)) return true;
  if (int64_t negative = 0; absl::SimpleAtoi(text, &negative)) {
    number = static_cast<Integer>(negative);
    return true;
  }
  double real = 0;
  if (!ParseNumber(text, real)) return false;
  number = View<Integer>(TensorType{DType::kFloat64}).Read(&real, 0);
  return true;
}

template <typename C>
CastReader<C> ReaderOf(const TensorType& type) {
  if (type.dtype == DType::kString) {
    return [](const void* data, int64_t first, int64_t count, C* values) {
      for (int64_t i = 0; i < count; ++i) {
        const std::string_view text = static_cast<const std::string_view*>(data)[first + i];
        if (!ParseNumber(text, values[i])) return Invalid(Quoted(text), " is not a number");
      }
      return absl::OkStatus();
    };
  }
  if (IsNarrow(type.dtype)) {
    std::array<C, 256> table;
    for (int code = 0; code < 256; ++code) table[code] = FromNarrow(type.dtype, code);
    return [table](const void* data, int64_t first, int64_t count, C* values) {
      const auto* codes = static_cast<const uint8_t*>(data) + first;
      std::transform(codes, codes + count, values, [&](uint8_t code) { return table[code]; });
      return absl::OkStatus();
    };
  }
  return [view = View<C>(type)](const void* data, int64_t first, int64_t count, C* values) {
    view.Read(data, first, count, values);
    return absl::OkStatus();
  };
}

template <typename C>
CastWriter<C> WriterOf(const TensorType& type, const Attributes& attrs) {
  if (IsPlain(type.dtype)) {
    return [view = View<C>(type)](void* data, int64_t first, int64_t count, const C* values) {
      view.Write(data, first, count, values);
    };
  }
  using enum Narrowing::Mode;
  const std::string& mode = attrs.String("round_mode");
  const Narrowing narrowing = {attrs.Int("saturate") != 0, mode == "up"     ? kUp
                                                           : mode == "down" ? kDown
                                                                            : kNearest};
  return [narrowing, to = type.dtype](void* data, int64_t first, int64_t count, const C* values) {
    std::transform(values, values + count, static_cast<uint8_t*>(data) + first, [&](C value) {
      // A double would lose the low bits of a large integer.
      if constexpr (std::is_integral_v<C>) value = IsNarrowInteger(to) ? value & 0xff : value;
      return ToNarrow(to, static_cast<double>(value), narrowing);
    });
  };
}

// A plain type whose compute type is the right one for numbers of `dtype`.
DType StandIn(DType dtype) {
  if (IsPlain(dtype)) return dtype;
  return IsNarrowInteger(dtype) ? DType::kInt64 : DType::kFloat64;
}

std::unique_ptr<Kernel> CreateBitCast(const OpContext& op) {
  return MakeKernel({}, [bytes = op.output().bytes(),
                         to_bool = op.output().dtype == DType::kBool](const KernelArgs& args) {
    const auto* from = args.input<uint8_t>(0);
    if (!to_bool) return CopyBytes(args.output(), from, bytes);
    std::transform(from, from + bytes, args.output<bool>(), [](uint8_t x) { return x != 0; });
  });
}

std::unique_ptr<Kernel> CreateCast(const OpContext& op) {
  const TensorType& to = op.output();
  DType compute = op.dtype(0);
  if (compute == to.dtype) return CreateBitCast(op);
  if (compute == DType::kString && to.dtype != DType::kBool) compute = to.dtype;
  return VisitComputeType(StandIn(compute), [&]<typename C>() {
    return MakeKernel({}, [read = ReaderOf<C>(op.type(0)), write = WriterOf<C>(to, op.attrs),
                           total = to.elements()](const KernelArgs& args) {
      absl::Status status;
      ForEachChunk(total, [&](int64_t first, int64_t count) {
        Chunk<C> values;
        if (status.ok()) status = read(args.input(0), first, count, values.data());
        if (status.ok()) write(args.output(), first, count, values.data());
      });
      return status;
    });
  });
}

}  // namespace

void RegisterCastKernels(std::vector<KernelDef>& kernels) {
  kernels.push_back({"Cast", CreateCast});
  kernels.push_back({"CastLike", CreateCast});
  kernels.push_back({"BitCast", CreateBitCast});
}

}  // namespace plait::reference
