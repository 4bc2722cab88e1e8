#include "api/made_up_inputs.h"

#include <algorithm>
#include <random>

#include "absl/functional/function_ref.h"
#include "absl/strings/match.h"
#include "device/cpu/cpu_platform.h"
#include "device/error.h"
#include "tensor/complex.h"
#include "tensor/narrow.h"
#include "tensor/sequence.h"
#include "tensor/sparse.h"

namespace plait {
namespace {

// Sets each element, or each part of one, to `next()`. A string is then "0" or "1".
void Fill(const Tensor& tensor, absl::FunctionRef<float()> next) {
  const Tensor parts = PartsOf(tensor);
  const DType dtype = parts.dtype();
  if (dtype == DType::kString) {
    for (std::string_view& text : parts.span<std::string_view>()) text = next() == 0 ? "0" : "1";
  } else if (IsNarrow(dtype)) {
    std::generate_n(parts.data<uint8_t>(), parts.elements(),
                    [&] { return ToNarrow(dtype, next()); });
  } else {
    Visit(dtype, [&]<typename T>() {
      for (T& element : parts.span<T>()) element = static_cast<T>(next());
    });
  }
}

absl::StatusOr<TensorType> TypeToMakeUp(const Input& input, const std::optional<Shape>& shape) {
  TensorType type{input.dtype, shape.value_or(input.shape.value_or(Shape{kAnySize}))};
  std::ranges::replace(type.shape, kAnySize, 1);
  RETURN_IF_ERROR(input.sparse ? CheckSparseShape(type.shape) : type.Validate());
  return type;
}

// About what making up such an input takes. A sparse one has a value and its indices for each row.
double BytesToMakeUp(const Input& input, const TensorType& type) {
  if (!input.sparse || type.elements() == 0) return static_cast<double>(type.bytes());
  return static_cast<double>(HeightOf(type.shape)) * (SizeOf(type.dtype) + 3.0 * sizeof(int64_t));
}

absl::StatusOr<Tensor> MakeUp(const Input& input, const TensorType& type, uint64_t seed,
                              std::string& description) {
  const int64_t entries = input.sparse && type.elements() > 0 ? HeightOf(type.shape) : 0;
  ASSIGN_OR_RETURN(Tensor tensor,
                   Tensor::Allocate(input.sparse ? TensorType{type.dtype, {entries}} : type));

  // Zero is the one index that every table has, and ones are a mask that hides nothing.
  const bool mask = type.dtype == DType::kBool || absl::StrContainsIgnoreCase(input.name, "mask");
  const bool random = !mask && (IsFloat(PartOf(type.dtype)) || IsNarrowFloat(type.dtype));
  std::mt19937_64 generator(seed);
  std::uniform_real_distribution<float> uniform(-1, 1);
  Fill(tensor, [&] { return random ? uniform(generator) : static_cast<float>(mask); });
  description = absl::StrCat(input.sequence ? "a sequence of one "
                             : input.sparse ? "an entry in each row of a sparse "
                                            : "",
                             type.ToString(), ", ",
                             random ? "random from -1 to 1"
                             : mask ? "all ones"
                                    : "all zeros");
  if (input.sparse) {
    ASSIGN_OR_RETURN(const Tensor positions, Tensor::Allocate({DType::kInt64, {entries}}));
    const int64_t width = type.shape.back();
    for (int64_t row = 0; row < entries; ++row)
      positions.data<int64_t>()[row] = row * width + row % width;
    return SparseFromArrays(type.shape, {tensor, positions});
  }
  return input.sequence ? SequenceOf({tensor}) : tensor;
}

}  // namespace

absl::StatusOr<std::vector<std::string>> MakeUpInputs(absl::Span<const Input> declared,
                                                      absl::Span<const WantedInput> wanted,
                                                      uint64_t seed, absl::Span<Tensor> values) {
  const auto about = [&](size_t index, const absl::Status& status) {
    return Within(absl::StrCat("input \"", declared[index].name, "\""), status);
  };
  std::vector<TensorType> types;
  double bytes = 0;
  for (const auto& [index, shape] : wanted) {
    ASSIGN_OR_RETURN(types.emplace_back(), TypeToMakeUp(declared[index], shape), about(index, _));
    bytes = std::min(bytes + BytesToMakeUp(declared[index], types.back()), 0x1p62);
    RETURN_IF_ERROR(about(index, CheckHostRoom(static_cast<int64_t>(bytes))));
  }
  std::vector<std::string> descriptions(wanted.size());
  for (size_t i = 0; i < wanted.size(); ++i) {
    const size_t index = wanted[i].index;
    ASSIGN_OR_RETURN(values[index],
                     MakeUp(declared[index], types[i], seed + index, descriptions[i]),
                     about(index, _));
  }
  return descriptions;
}

}  // namespace plait
