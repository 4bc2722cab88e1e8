// Reads and writes elements of any dtype as one of three compute types, so that each formula is
// compiled three times at most: double, int64_t, or uint64_t, which bool also widens to.

#ifndef PLAIT_OPS_REFERENCE_VIEW_H_
#define PLAIT_OPS_REFERENCE_VIEW_H_

#include <algorithm>
#include <array>
#include <cstdint>
#include <type_traits>
#include <utility>

#include "ops/reference/walk.h"
#include "tensor/shape.h"

namespace plait::reference {

// How many widened elements a kernel holds on its stack at a time.
inline constexpr int64_t kChunk = 128;

template <typename C>
using Chunk = std::array<C, kChunk>;

// Calls `visit(first, count)` for each piece of `0 ... total - 1` that fits in a chunk.
template <typename Visitor>
void ForEachChunk(int64_t total, Visitor visit) {
  for (int64_t first = 0; first < total; first += kChunk) {
    visit(first, std::min(kChunk, total - first));
  }
}

// Calls `visitor.template operator()<C>()` with the compute type that holds every `dtype` exactly.
template <typename Visitor>
decltype(auto) VisitComputeType(DType dtype, Visitor visitor) {
  if (IsFloat(dtype)) return visitor.template operator()<double>();
  const bool is_signed = Visit(dtype, []<typename T>() { return std::is_signed_v<T>; });
  if (is_signed) return visitor.template operator()<int64_t>();
  return visitor.template operator()<uint64_t>();
}

// The type in which sums and products of C wrap, where those of C itself would be undefined.
template <typename C>
using Wrapping = std::conditional_t<std::is_integral_v<C>, uint64_t, C>;

// The elements of a tensor in the order of a Walk. Conversions are Cast's: integers wrap, floats
// round to nearest, and a float becomes an integer by truncating and saturating, with NaN as 0.
template <typename C>
class View {
 public:
  View(DType dtype, Walk walk);
  explicit View(const TensorType& type) : View(type.dtype, Walk::Dense(type.shape)) {}

  void Read(const void* data, int64_t first, int64_t count, C* values) const;
  void Write(void* data, int64_t first, int64_t count, const C* values) const;

  C Read(const void* data, int64_t index) const {
    C value{};
    Read(data, index, 1, &value);
    return value;
  }
  void Write(void* data, int64_t index, C value) const { Write(data, index, 1, &value); }

  // Calls `visit(value)` for `count` elements from number `first`.
  template <typename Visitor>
  void ForEach(const void* data, int64_t first, int64_t count, Visitor visit) const {
    ForEachChunk(count, [&](int64_t done, int64_t n) {
      Chunk<C> values;
      Read(data, first + done, n, values.data());
      for (int64_t i = 0; i < n; ++i) visit(values[i]);
    });
  }

  // Sets `count` elements from number `first` to `make(0)`, `make(1)`, ..., called in that order.
  template <typename Maker>
  void Generate(void* data, int64_t first, int64_t count, Maker make) const {
    ForEachChunk(count, [&](int64_t done, int64_t n) {
      Chunk<C> values;
      for (int64_t i = 0; i < n; ++i) values[i] = make(done + i);
      Write(data, first + done, n, values.data());
    });
  }

 private:
  Walk walk_;
  void (*load_)(const void* data, int64_t offset, int64_t step, int64_t count, C* values);
  void (*store_)(void* data, int64_t offset, int64_t step, int64_t count, const C* values);
};

extern template class View<double>;
extern template class View<int64_t>;
extern template class View<uint64_t>;

}  // namespace plait::reference

#endif  // PLAIT_OPS_REFERENCE_VIEW_H_
