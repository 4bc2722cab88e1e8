// Seeded choices that are the same with any standard library.

#ifndef PLAIT_TESTS_DICE_H_
#define PLAIT_TESTS_DICE_H_

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <initializer_list>
#include <random>
#include <utility>

#include "ops/axes.h"

namespace plait {

class Dice {
 public:
  explicit Dice(uint64_t seed) : bits_(seed) {}

  // Both ends are included. If they cross, it is `least`.
  int64_t Between(int64_t least, int64_t most) {
    return least + static_cast<int64_t>(bits_() % std::max<int64_t>(most - least + 1, 1));
  }
  int64_t Below(int64_t count) { return Between(0, count - 1); }
  bool OneIn(int count) { return Below(count) == 0; }
  float Real(float least, float most) {
    return least + (most - least) * static_cast<float>(bits_() >> 40) * 0x1p-24F;
  }

  template <typename T>
  T Of(std::initializer_list<T> choices) {
    return choices.begin()[Below(std::ssize(choices))];
  }

  // From 1 to `most`, with each order of magnitude as likely, and now and then whole vectors.
  int64_t Size(int64_t most) {
    const auto size = static_cast<int64_t>(std::pow(std::max<int64_t>(most, 1) + 1, Real(0, 1)));
    return size >= 16 && OneIn(4) ? size / 16 * 16 : size;
  }

  // 1 if `number` is 0.
  int64_t DivisorOf(int64_t number) {
    int64_t divisor = Size(number);
    while (number % divisor != 0) --divisor;
    return divisor;
  }

  Shape Permutation(int rank) {
    Shape axes = AxisRange(0, rank);
    for (int i = 1; i < rank; ++i) std::swap(axes[i], axes[Between(0, i)]);
    return axes;
  }

 private:
  std::mt19937_64 bits_;
};

}  // namespace plait

#endif  // PLAIT_TESTS_DICE_H_
