#include "ops/gpu/emitter.h"

#include <bit>
#include <cstdlib>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/substitute.h"
#include "ops/gpu/prelude.h"

namespace plait::gpu {
namespace {

constexpr int64_t kMostNarrowIndex = (int64_t{1} << 30) - 1;

constexpr std::string_view kWideIndex = R"cl(
typedef i64 Index;
#define QUOTIENT(n, d) ((n) / d)
)cl";

constexpr std::string_view kNarrowIndex = R"cl(
typedef i32 Index;
#define QUOTIENT(n, d) \
  ((Index)(((u32)((u64)(u32)(n) * (u32)d##_magic >> 32) + (u32)(n)) >> d##_shift))
)cl";

// Granlund and Montgomery's multiplier and shift, with which kNarrowIndex divides by `divisor`.
std::pair<int32_t, int32_t> MagicFor(uint64_t divisor) {
  const int shift = std::bit_width(divisor - 1);
  return {static_cast<int32_t>((((uint64_t{1} << shift) - divisor) << 32) / divisor + 1), shift};
}

// Whether the languages lack the type, so that it is stored as bits and converted by the prelude.
bool IsStoredAsBits(DType dtype) {
  return dtype == DType::kBool || (IsFloat(dtype) && SizeOf(dtype) == 2);
}

std::string_view StoredType(const Operand& operand) {
  return Name(IsStoredAsBits(operand.dtype) ? operand.AsBits().dtype : operand.dtype);
}

}  // namespace

bool IsSigned(DType dtype) {
  return IsFloat(dtype) || Visit(dtype, []<typename T>() { return std::is_signed_v<T>; });
}

DType Widened(DType dtype) {
  if (SizeOf(dtype) >= 4) return dtype;
  return IsFloat(dtype) ? DType::kFloat32 : IsSigned(dtype) ? DType::kInt32 : DType::kUint32;
}

Emitter::Emitter(DType dtype) {
  Declare(absl::Substitute("typedef $0 T;\ntypedef $1 U;", Name(Widened(dtype)),
                           SizeOf(dtype) == 8 ? "u64" : "u32"));
}

void Emitter::Pointer(std::string_view name, Operand operand) {
  parameters_.push_back({std::string(name), operand});
  constexpr std::string_view kCasts = "#define $0_widen ($1)\n#define $0_narrow ($2)";
  constexpr std::string_view kCalls = "#define $0_widen from_$2\n#define $0_narrow to_$2";
  const std::string_view wide = Name(Widened(operand.dtype));
  Declare(absl::Substitute("#define HAS_$0\ntypedef $1 $0_type;\ntypedef $2 $0_stored;", name, wide,
                           StoredType(operand)));
  Declare(absl::Substitute(IsStoredAsBits(operand.dtype) ? kCalls : kCasts, name, wide,
                           Name(operand.dtype)));
}

void Emitter::Size(std::string_view name, int64_t value) {
  parameters_.push_back({std::string(name), value, Role::kSize});
  Reach(value);
}

void Emitter::Divisor(std::string_view name, int64_t value) {
  Size(name, value);
  parameters_.back().role = Role::kDivisor;
}

void Emitter::Integer(std::string_view name, int64_t value) {
  parameters_.push_back({std::string(name), value});
}

void Emitter::Real(std::string_view name, float value) {
  parameters_.push_back({std::string(name), value});
}

void Emitter::AllowFault() {
  parameters_.push_back({"fault_word", Operand{Operand::Kind::kFaultWord, DType::kInt32}});
  parameters_.push_back({"fault_code", FaultCode{}});
}

void Emitter::Reach(int64_t value) { wide_ |= std::abs(value) > kMostNarrowIndex; }

void Emitter::Define(std::string_view name, std::string_view text) {
  absl::StrAppend(&declarations_, "#define ", name, " ", text, "\n");
}

void Emitter::Declare(std::string_view text) { absl::StrAppend(&declarations_, text, "\n"); }

std::string Emitter::Coordinates(std::string_view flat, std::string_view name, Dims shape) {
  std::string text;
  std::string rest(flat);
  for (size_t axis = shape.size(); axis-- > 1;) {
    const std::string coordinate = absl::StrCat(name, axis);
    Divisor(coordinate + "_size", shape[axis]);
    absl::SubstituteAndAppend(&text,
                              "const Index $0_rest = QUOTIENT($1, $0_size);\n"
                              "const Index $0 = $1 - $0_rest * $0_size;\n",
                              coordinate, rest);
    rest = coordinate + "_rest";
  }
  return absl::StrCat(text, "const Index ", name, "0 = ", rest, ";\n");
}

std::string Emitter::Locate(std::string_view flat, Shape shape, std::vector<Walk> walks) {
  std::vector<Strides> strides;
  strides.reserve(walks.size());
  for (Walk& walk : walks) strides.push_back(std::move(walk.strides));
  CollapseAxes(shape, absl::MakeSpan(strides));
  const std::string axes = walks[0].offset + "_axis";
  std::string text = Coordinates(flat, axes, shape);
  for (size_t i = 0; i < walks.size(); ++i) {
    std::string sum = "0";
    const auto add_term = [&](size_t axis, int64_t stride) {
      const std::string name = absl::StrCat(walks[i].offset, "_stride", axis);
      Size(name, stride);
      absl::StrAppend(&sum, " + ", axes, axis, " * ", name);
    };
    if (shape.size() <= 1) {
      // One source serves dense, strided and repeated arrays alike.
      add_term(0, shape.empty() ? 0 : strides[i][0]);
    } else if (strides[i] == RowMajorStrides(shape)) {
      sum = flat;
    } else {
      for (size_t axis = 0; axis < shape.size(); ++axis) {
        if (strides[i][axis] != 0) add_term(axis, strides[i][axis]);
      }
    }
    absl::StrAppend(&text, "const Index ", walks[i].offset, " = ", sum, ";\n");
  }
  return text;
}

Emitter::Result Emitter::Finish(DeviceKind dialect, std::string_view body) const {
  Result result;
  std::vector<std::string> signature;
  std::string bindings;
  const auto add = [&](std::string_view name, const Argument& value) {
    result.arguments.push_back(value);
    if (const auto* operand = std::get_if<Operand>(&value)) {
      signature.push_back(absl::Substitute("POINTER($0, $1)", StoredType(*operand), name));
      absl::SubstituteAndAppend(&bindings, "BIND($0, $1)\n", StoredType(*operand), name);
    } else {
      const char* type = std::holds_alternative<float>(value)     ? "f32 "
                         : std::holds_alternative<int64_t>(value) ? "i64 "
                                                                  : "i32 ";
      signature.push_back(absl::StrCat(type, name));
    }
  };
  for (const auto& [name, value, role] : parameters_) {
    if (role == Role::kPlain || wide_) {
      add(name, value);
      continue;
    }
    add(name, static_cast<int32_t>(std::get<int64_t>(value)));
    if (role == Role::kDivisor) {
      const auto [magic, shift] = MagicFor(std::get<int64_t>(value));
      add(name + "_magic", magic);
      add(name + "_shift", shift);
    }
  }
  result.source = absl::StrCat(dialect == DeviceKind::kCuda ? kCudaPrelude : kOpenClPrelude,
                               "#define GROUP_SIZE ", kGroupSize, kSharedPrelude,
                               wide_ ? kWideIndex : kNarrowIndex, declarations_,
                               "KERNEL plait_kernel(", absl::StrJoin(signature, ", "),
                               ") {\nAWAIT_EARLIER_WORK\n", bindings, body, "}\n");
  return result;
}

}  // namespace plait::gpu
