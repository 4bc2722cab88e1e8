// Making sparse tensors, and checking them.

#include "tensor/sparse.h"

#include <algorithm>
#include <limits>
#include <memory>
#include <string_view>
#include <type_traits>
#include <utility>

#include "device/error.h"
#include "glog/logging.h"

namespace plait {
namespace {

bool IsIndexType(DType dtype) { return dtype == DType::kInt32 || dtype == DType::kInt64; }

// The first `i` below `count` for which `margin(i)` is negative, or else `count`. Runs check their
// inputs with this, so it takes blocks of a fixed size, which the compiler does in vectors.
template <typename Margin>
int64_t FirstNegative(int64_t count, Margin margin) {
  constexpr int kBlock = 128;
  int64_t i = 0;
  for (; i + kBlock <= count; i += kBlock) {
    decltype(margin(0)) any = 0;
#pragma GCC unroll 8
    for (int j = 0; j < kBlock; ++j) any |= margin(i + j);
    if (any < 0) break;
  }
  while (i < count && margin(i) >= 0) ++i;
  return i;
}

// Negative unless `0 <= x <= most`, for a `most` of -1 or more.
template <typename I>
I MarginWithin(I x, I most) {
  using Bits = std::make_unsigned_t<I>;
  return x | static_cast<I>(static_cast<Bits>(most) - static_cast<Bits>(x));
}

absl::Status OutOfRange(std::string_view axis, int64_t index, int64_t entry, int64_t size) {
  return Invalid(axis, " index ", index, " of entry ", entry, " is out of range: ",
                 size == 0 ? "there are none" : absl::StrCat("expected 0 to ", size - 1));
}

template <typename I>
absl::Status CheckCoordinates(std::string_view axis, const I* indices, int64_t count,
                              int64_t size) {
  const auto most = static_cast<I>(std::min<int64_t>(size - 1, std::numeric_limits<I>::max()));
  const int64_t bad =
      FirstNegative(count, [=](int64_t e) { return MarginWithin(indices[e], most); });
  return bad == count ? absl::OkStatus() : OutOfRange(axis, indices[bad], bad, size);
}

template <typename I>
absl::Status CheckIndptr(const I* offsets, int64_t lines, int64_t count) {
  if (offsets[0] != 0 || offsets[lines] != count) {
    return Invalid("indptr must go from 0 to the number of entries, ", count, ", but goes from ",
                   offsets[0], " to ", offsets[lines]);
  }
  const int64_t bad = FirstNegative(lines, [=](int64_t i) -> I {
    return MarginWithin(offsets[i], offsets[i + 1]) | offsets[i + 1];
  });
  if (bad == lines) return absl::OkStatus();
  return Invalid("indptr must never fall, but goes from ", offsets[bad], " to ", offsets[bad + 1],
                 " at position ", bad + 1);
}

absl::Status MakeDenseOnHost(std::string_view name, Tensor& part) {
  if (!IsElement(part.dtype()) || !part.buffer().place.is_host()) {
    return Invalid(name, " must be a tensor in host memory");
  }
  RETURN_IF_ERROR(Within(name, part.type().Validate()));
  if (part.elements() > 0 && part.buffer().handle == nullptr)
    return Invalid(name, " has no memory");
  ASSIGN_OR_RETURN(part, part.Dense());
  return absl::OkStatus();
}

// `index` is the offsets of `lines`, or if that is absent has a number for each of `count` entries.
absl::Status PrepareIndex(Tensor& index, std::optional<int64_t> lines, int64_t count) {
  const std::string_view name = lines ? "indptr" : "indices";
  RETURN_IF_ERROR(MakeDenseOnHost(name, index));
  const int64_t length = lines ? *lines + 1 : count;
  if (IsIndexType(index.dtype()) && index.shape() == Shape{length}) return absl::OkStatus();
  return Invalid("expected ", name, " to be i32[", length, "] or i64[", length, "], but got ",
                 index.type().ToString());
}

absl::Status Widen(Tensor& index) {
  if (index.dtype() == DType::kInt64) return absl::OkStatus();
  ASSIGN_OR_RETURN(Tensor wide, Tensor::Allocate({DType::kInt64, index.shape()}));
  std::ranges::copy(index.span<const int32_t>(), wide.data<int64_t>());
  index = std::move(wide);
  return absl::OkStatus();
}

template <typename From, typename To>
absl::Status SplitInto(Dims shape, const TensorType& type, const From* index, To* rows,
                       To* columns) {
  const int64_t positions = NumElements(shape);
  const Dims axes = type.rank() == 1 ? Dims(&positions, 1) : shape;
  for (int64_t e = 0; e < type.shape[0]; ++e) {
    int64_t position = 0;
    for (size_t axis = 0; axis < axes.size(); ++axis, ++index) {
      if (*index < 0 || *index >= axes[axis]) {
        return OutOfRange(type.rank() == 1 ? "linear" : absl::StrCat("axis ", axis), *index, e,
                          axes[axis]);
      }
      position = position * axes[axis] + *index;
    }
    rows[e] = static_cast<To>(position / shape.back());
    columns[e] = static_cast<To>(position % shape.back());
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status SparsePattern::CheckOffsets() const {
  if (layout == SparseLayout::kCoo) return absl::OkStatus();
  return VisitIndices([&](const auto* r, const auto* c) {
    return layout == SparseLayout::kCsr ? CheckIndptr(r, height, count)
                                        : CheckIndptr(c, width, count);
  });
}

absl::Status SparsePattern::Check() const {
  RETURN_IF_ERROR(CheckOffsets());
  return VisitIndices([&](const auto* r, const auto* c) -> absl::Status {
    if (layout != SparseLayout::kCsr) RETURN_IF_ERROR(CheckCoordinates("row", r, count, height));
    if (layout != SparseLayout::kCsc) RETURN_IF_ERROR(CheckCoordinates("column", c, count, width));
    return absl::OkStatus();
  });
}

SparsePattern SparseTensor::pattern() const {
  return {layout,      rows.dtype(),  HeightOf(shape), shape.back(), values.elements(),
          rows.data(), columns.data()};
}

std::string SparseTensor::TypeString() const {
  return absl::StrCat("sparse ", Name(values.dtype()), ToString(shape));
}

const SparseTensor& AsSparse(const Tensor& value) {
  CHECK(IsSparse(value)) << value.type().ToString();
  return *value.data<const SparseTensor>();
}

absl::Status CheckSparseShape(Dims shape) {
  constexpr int64_t kMostPositions = int64_t{1} << 62;
  if (shape.empty() || shape.size() > kMaxRank) {
    return Invalid("a sparse tensor has 1 to ", kMaxRank, " axes, not ", shape.size());
  }
  for (int64_t bound = 1; int64_t size : shape) {
    if (size < 0) return Invalid("the shape ", ToString(shape), " has a negative size");
    if (__builtin_mul_overflow(bound, std::max<int64_t>(size, 1), &bound) ||
        bound > kMostPositions) {
      return Invalid("the shape ", ToString(shape), " is over the limit of 2^62 positions");
    }
  }
  return absl::OkStatus();
}

absl::Status CheckImplicitDense(DType dtype, Dims shape) {
  if (NumElements(shape) <= kMostImplicitDenseBytes / SizeOf(dtype)) return absl::OkStatus();
  return Unsupported("it needs the sparse ", Name(dtype), ToString(shape),
                     " as a dense tensor, which is over the limit of 1 GiB. To make that all the ",
                     "same, use plait.SparseToDense");
}

absl::StatusOr<Tensor> MakeSparse(SparseTensor parts) {
  auto& [shape, layout, rows, columns, values] = parts;
  RETURN_IF_ERROR(CheckSparseShape(shape));
  RETURN_IF_ERROR(MakeDenseOnHost("values", values));
  if (values.rank() != 1) {
    return Invalid("expected the values to be a vector, but got ", values.type().ToString());
  }
  const auto lines = [&](SparseLayout compressed, int64_t size) {
    return parts.layout == compressed ? std::optional(size) : std::nullopt;
  };
  const int64_t count = values.elements();
  RETURN_IF_ERROR(PrepareIndex(rows, lines(SparseLayout::kCsr, HeightOf(shape)), count));
  RETURN_IF_ERROR(PrepareIndex(columns, lines(SparseLayout::kCsc, shape.back()), count));
  if (rows.dtype() != columns.dtype() || count > std::numeric_limits<int32_t>::max()) {
    RETURN_IF_ERROR(Widen(rows));
    RETURN_IF_ERROR(Widen(columns));
  }
  const auto kept = std::make_shared<const SparseTensor>(std::move(parts));
  return Tensor::Wrap({DType::kSparse, kept->shape}, kept.get(), kept);
}

absl::StatusOr<TensorType> SplitIndexType(Dims shape, const TensorType& indices) {
  RETURN_IF_ERROR(CheckSparseShape(shape));
  const bool coordinates = indices.rank() == 2 && indices.shape[1] == std::ssize(shape);
  if (!IsIndexType(indices.dtype) || (indices.rank() != 1 && !coordinates)) {
    return Invalid("expected indices of i32 or i64 with the shape [count,", shape.size(),
                   "] or [count], but got ", indices.ToString());
  }
  const int64_t largest = std::max({HeightOf(shape), shape.back(), indices.shape[0]});
  const bool narrow = largest <= std::numeric_limits<int32_t>::max();
  return TensorType{narrow ? DType::kInt32 : DType::kInt64, {indices.shape[0]}};
}

absl::Status SplitIndices(Dims shape, const TensorType& type, const void* indices, void* rows,
                          void* columns) {
  ASSIGN_OR_RETURN(const TensorType split, SplitIndexType(shape, type));
  const auto from = [&](const auto* index) {
    if (split.dtype == DType::kInt64) {
      return SplitInto(shape, type, index, static_cast<int64_t*>(rows),
                       static_cast<int64_t*>(columns));
    }
    return SplitInto(shape, type, index, static_cast<int32_t*>(rows),
                     static_cast<int32_t*>(columns));
  };
  return type.dtype == DType::kInt64 ? from(static_cast<const int64_t*>(indices))
                                     : from(static_cast<const int32_t*>(indices));
}

absl::StatusOr<Tensor> SparseFromArrays(Shape shape, const SparseArrays& arrays) {
  if (arrays.indptr) {
    ASSIGN_OR_RETURN(Tensor sparse, MakeSparse({std::move(shape), SparseLayout::kCsr,
                                                *arrays.indptr, arrays.indices, arrays.values}));
    RETURN_IF_ERROR(AsSparse(sparse).pattern().Check());
    return sparse;
  }
  Tensor indices = arrays.indices;
  RETURN_IF_ERROR(MakeDenseOnHost("indices", indices));
  ASSIGN_OR_RETURN(const TensorType type, SplitIndexType(shape, indices.type()));
  ASSIGN_OR_RETURN(const Tensor rows, Tensor::Allocate(type));
  ASSIGN_OR_RETURN(const Tensor columns, Tensor::Allocate(type));
  RETURN_IF_ERROR(SplitIndices(shape, indices.type(), indices.data(), rows.data(), columns.data()));
  if (arrays.values.rank() == 1 && arrays.values.shape() != type.shape) {
    return Invalid("there are ", arrays.values.elements(), " values, but indices for ",
                   type.elements());
  }
  return MakeSparse({std::move(shape), SparseLayout::kCoo, rows, columns, arrays.values});
}

}  // namespace plait
