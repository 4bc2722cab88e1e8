#include "ops/reference/view.h"

#include <limits>

namespace plait::reference {
namespace {

template <typename To, typename From>
To Convert(From value) {
  if constexpr (std::is_same_v<To, bool>) {
    return value != 0;
  } else if constexpr (std::is_integral_v<To> && !std::is_integral_v<From>) {
    using Limits = std::numeric_limits<To>;
    const auto real = static_cast<double>(value);
    if (real <= static_cast<double>(Limits::min())) return Limits::min();
    if (real >= static_cast<double>(Limits::max())) return Limits::max();
    return __builtin_isnan(real) ? 0 : static_cast<To>(real);
  } else {
    return static_cast<To>(value);
  }
}

template <typename T, typename C>
void Load(const void* data, int64_t offset, int64_t step, int64_t count, C* values) {
  for (int64_t i = 0; i < count; ++i) {
    if constexpr (std::is_same_v<T, bool>) {
      // A file or a foreign array may hold any byte where a bool should be.
      values[i] = static_cast<const uint8_t*>(data)[offset + i * step] != 0;
    } else {
      values[i] = Convert<C>(static_cast<const T*>(data)[offset + i * step]);
    }
  }
}

template <typename T, typename C>
void Store(void* data, int64_t offset, int64_t step, int64_t count, const C* values) {
  for (int64_t i = 0; i < count; ++i) {
    static_cast<T*>(data)[offset + i * step] = Convert<T>(values[i]);
  }
}

}  // namespace

template <typename C>
View<C>::View(DType dtype, Walk walk)
    : walk_(std::move(walk)),
      load_(Visit(dtype, []<typename T>() { return &Load<T, C>; })),
      store_(Visit(dtype, []<typename T>() { return &Store<T, C>; })) {}

template <typename C>
void View<C>::Read(const void* data, int64_t first, int64_t count, C* values) const {
  walk_.ForEachRun(first, count, [&](int64_t done, int64_t n, int64_t offset, int64_t step) {
    load_(data, offset, step, n, values + done);
  });
}

template <typename C>
void View<C>::Write(void* data, int64_t first, int64_t count, const C* values) const {
  walk_.ForEachRun(first, count, [&](int64_t done, int64_t n, int64_t offset, int64_t step) {
    store_(data, offset, step, n, values + done);
  });
}

template class View<double>;
template class View<int64_t>;
template class View<uint64_t>;

}  // namespace plait::reference
