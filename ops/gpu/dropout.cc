// Dropout, with the draws of ops/reference/draws.h, so that every device drops the same elements.

#include <utility>

#include "ops/gpu/families.h"
#include "ops/reference/draws.h"

namespace plait::gpu {
namespace {

constexpr std::string_view kPhiloxText = R"cl(
typedef struct { u64 low, high; } Bits;
FUNCTION Bits philox(u64 low, u64 high, u64 key) {
  u32 c0 = (u32)low, c1 = (u32)(low >> 32), c2 = (u32)high, c3 = (u32)(high >> 32);
  u32 k0 = (u32)key, k1 = (u32)(key >> 32);
  UNROLL_ALL for (int turn = 0; turn < 10; ++turn, k0 += 0x9E3779B9u, k1 += 0xBB67AE85u) {
    const u64 a = (u64)c0 * 0xD2511F53u, b = (u64)c2 * 0xCD9E8D57u;
    c0 = (u32)(b >> 32) ^ c1 ^ k0;
    c1 = (u32)b;
    c2 = (u32)(a >> 32) ^ c3 ^ k1;
    c3 = (u32)a;
  }
  const Bits bits = {(u64)c1 << 32 | c0, (u64)c3 << 32 | c2};
  return bits;
}
)cl";

// Each item takes the four elements that one draw serves.
constexpr std::string_view kDropoutText = R"cl(
const Index draw = GROUP * GROUP_SIZE + ITEM;
if (4 * draw >= count + lead) return;
const int valid = RATIO >= 0 && RATIO < 1;
const int trains = TRAINS ? (valid ? 1 : FAULT) : 0;
const u64 least = trains ? (u64)ceil(RATIO * 4294967296.0f) : 0;
const T scale = trains ? (T)(1 / ((T)1 - RATIO)) : 1;
Bits bits = philox(key, seed, generator[0]);
bits = philox(bits.low, bits.high, generator[1]);
bits = philox(skipped + draw, bits.low, bits.high);
UNROLL for (int n = 0; n < 4; ++n) {
  if (4 * draw + n < lead) continue;
  const Index i = 4 * draw + n - lead;
  if (i >= count) return;
  const int keeps = (u32)((n < 2 ? bits.low : bits.high) >> (n & 1) * 32) >= least;
  STORE(y, i, LOAD(x, i) * (keeps ? scale : 0));
#ifdef HAS_mask
  STORE(mask, i, keeps);
#endif
}
)cl";

void BuildDropout(Steps& steps, const OpContext& op) {
  const int64_t count = op.output().elements();
  steps.traits().overwritable = {0};
  Emitter emitter(op.dtype(0));
  steps.AllowFault(emitter, "the ratio is not in [0, 1)");
  emitter.Declare(kPhiloxText);
  emitter.Pointer("x", Input(op, 0));
  if (op.has_input(1)) emitter.Pointer("ratio", Input(op, 1));
  if (op.has_input(2)) emitter.Pointer("mode", Input(op, 2));
  emitter.Define("RATIO", op.has_input(1) ? "LOAD(ratio, 0)" : "0.5f");
  emitter.Define("TRAINS", op.has_input(2) ? "LOAD(mode, 0)" : "0");
  emitter.Pointer("generator", Input(op, 3));
  emitter.Pointer("y", Output(op));
  if (op.num_outputs > 1) emitter.Pointer("mask", Output(op, 1));
  const auto [key, seed] = reference::DrawSource(op).identity();
  emitter.Integer("key", static_cast<int64_t>(key));
  emitter.Integer("seed", static_cast<int64_t>(seed));
  emitter.Size("count", count);
  const int64_t offset = op.attrs.Int("offset");
  emitter.Integer("skipped", offset / 4);
  emitter.Integer("lead", offset % 4);
  steps.Launch(std::move(emitter), DivideUp(count + offset % 4, int64_t{4} * kGroupSize),
               kDropoutText);
}

}  // namespace

void AddDropout(std::vector<DeviceKernel>& table) {
  table.push_back({"plait.Dropout", BuildDropout});
}

}  // namespace plait::gpu
