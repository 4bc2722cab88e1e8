// Where a random op's bits come from.

#ifndef PLAIT_OPS_REFERENCE_DRAWS_H_
#define PLAIT_OPS_REFERENCE_DRAWS_H_

#include <bit>
#include <cstdint>

#include "ops/kernel.h"
#include "ops/reference/philox.h"

namespace plait::reference {

// The random bits of one op in one run.
struct Draws {
  Bits128 operator[](int64_t element) const { return At(offset + element); }

  // Each draw serves four elements.
  uint32_t Word(int64_t element) const {
    element += offset;
    return At(element / 4)[element / 2 % 2] >> element % 2 * 32;
  }

  Bits128 At(int64_t draw) const {
    return Philox({static_cast<uint64_t>(draw), stream[0]}, stream[1]);
  }

  Bits128 stream;
  int64_t offset;
};

// Keys an op's draws by the generator's seed and step, and by the op's `key` and `seed`.
class DrawSource {
 public:
  explicit DrawSource(const OpContext& op)
      : generator_(op.def->inputs.max - 1),
        offset_(op.attrs.Int("offset")),
        identity_{static_cast<uint64_t>(op.attrs.Int("key"))} {
    const AttrValue* seed = op.attrs.Find("seed");
    if (const auto* whole = std::get_if<int64_t>(seed)) identity_[1] = *whole;
    if (const auto* real = std::get_if<float>(seed)) identity_[1] = std::bit_cast<uint32_t>(*real);
  }

  // The key, and the bits of the seed.
  Bits128 identity() const { return identity_; }

  Draws operator()(const KernelArgs& args) const {
    const auto* generator = args.input<uint64_t>(generator_);
    return {Philox(Philox(identity_, generator[0]), generator[1]), offset_};
  }

 private:
  int generator_;
  int64_t offset_;
  Bits128 identity_;
};

}  // namespace plait::reference

#endif  // PLAIT_OPS_REFERENCE_DRAWS_H_
