#include <bit>
#include <cmath>
#include <numbers>
#include <optional>

#include "device/error.h"
#include "ops/reference/bytes.h"
#include "ops/reference/families.h"
#include "ops/reference/philox.h"
#include "ops/reference/view.h"

namespace plait::reference {
namespace {

// The random bits of one op in one run.
struct Draws {
  Bits128 operator[](int64_t element) const {
    return Philox({static_cast<uint64_t>(element), stream[0]}, stream[1]);
  }

  // Each draw serves four elements.
  uint32_t Word(int64_t element) const { return (*this)[element / 4][element / 2 % 2] >> element % 2 * 32; }

  Bits128 stream;
};

// Keys an op's draws by the generator's seed and step, and by the op's `key` and `seed`.
class Source {
 public:
  explicit Source(const OpContext& op)
      : generator_(op.def->inputs.max - 1), identity_{static_cast<uint64_t>(op.attrs.Int("key"))} {
    const AttrValue* seed = op.attrs.Find("seed");
    if (const auto* whole = std::get_if<int64_t>(seed)) identity_[1] = *whole;
    if (const auto* real = std::get_if<float>(seed)) identity_[1] = std::bit_cast<uint32_t>(*real);
  }

  Draws operator()(const KernelArgs& args) const {
    const auto* generator = args.input<uint64_t>(generator_);
    return {Philox(Philox(identity_, generator[0]), generator[1])};
  }

 private:
  int generator_;
  Bits128 identity_;
};

// In [0, 1), even after rounding to a type with `digits` significant bits.
double Unit(uint64_t bits, int digits = 53) {
  return static_cast<double>(bits >> (64 - digits)) / static_cast<double>(uint64_t{1} << digits);
}

int Digits(DType dtype) {
  if (dtype == DType::kBFloat16) return 8;
  return dtype == DType::kFloat16 ? 11 : dtype == DType::kFloat32 ? 24 : 53;
}

// Writes `sample(bits)` for each element.
template <typename Sample>
std::unique_ptr<Kernel> DrawKernel(const OpContext& op, Sample sample) {
  return MakeKernel({}, [sample, source = Source(op), output = View<double>(op.output()),
                         count = op.output().elements()](const KernelArgs& args) {
    const Draws draws = source(args);
    output.Generate(args.output(), 0, count, [&](int64_t i) { return sample(draws[i]); });
  });
}

std::unique_ptr<Kernel> CreateUniform(const OpContext& op) {
  const double low = op.attrs.Float("low");
  const double high = op.attrs.Float("high");
  const int digits = Digits(op.output().dtype);
  return DrawKernel(op, [=](Bits128 bits) { return low + (high - low) * Unit(bits[0], digits); });
}

// The Box-Muller transform.
std::unique_ptr<Kernel> CreateNormal(const OpContext& op) {
  const double mean = op.attrs.Float("mean");
  const double scale = op.attrs.Float("scale");
  return DrawKernel(op, [=](Bits128 bits) {
    const double radius = std::sqrt(-2 * std::log(1 - Unit(bits[0])));
    return mean + scale * radius * std::cos(2 * std::numbers::pi * Unit(bits[1]));
  });
}

std::unique_ptr<Kernel> CreateBernoulli(const OpContext& op) {
  return MakeKernel({}, [source = Source(op), input = View<double>(op.type(0)),
                         output = View<double>(op.output()),
                         count = op.output().elements()](const KernelArgs& args) {
    const Draws draws = source(args);
    for (int64_t i = 0; i < count; ++i) {
      const double p = input.Read(args.input(0), i);
      if (!(p >= 0 && p <= 1)) return Invalid("probability ", p, " is not from 0 to 1");
      output.Write(args.output(), i, Unit(draws[i][0]) < p ? 1 : 0);
    }
    return absl::OkStatus();
  });
}

std::unique_ptr<Kernel> CreateDropout(const OpContext& op) {
  const Source source(op);
  const View<double> view(op.type(0));
  const auto ratio_view = op.has_input(1) ? std::optional(View<double>(op.type(1))) : std::nullopt;
  const bool has_mode = op.has_input(2);
  const bool has_mask = op.num_outputs > 1;
  const int64_t total = op.type(0).elements();
  const int64_t bytes = op.type(0).bytes();
  return MakeKernel({}, [=](const KernelArgs& args) {
    if (!has_mode || *args.input<uint8_t>(2) == 0) {
      CopyBytes(args.output(), args.input(0), bytes);
      if (has_mask) std::fill_n(args.output<bool>(1), total, true);
      return absl::OkStatus();
    }
    const double ratio = ratio_view ? ratio_view->Read(args.input(1), 0) : 0.5;
    if (!(ratio >= 0 && ratio < 1)) return Invalid("ratio ", ratio, " is not in [0, 1)");
    const Draws draws = source(args);
    ForEachChunk(total, [&](int64_t first, int64_t count) {
      Chunk<double> x;
      view.Read(args.input(0), first, count, x.data());
      for (int64_t i = 0; i < count; ++i) {
        const bool keep = draws.Word(first + i) >= ratio * 0x1p32;
        x[i] *= keep ? 1 / (1 - ratio) : 0;
        if (has_mask) args.output<bool>(1)[first + i] = keep;
      }
      view.Write(args.output(), first, count, x.data());
    });
    return absl::OkStatus();
  });
}

}  // namespace

void RegisterRandomKernels(std::vector<KernelDef>& kernels) {
  kernels.push_back({"RandomUniform", CreateUniform});
  kernels.push_back({"RandomUniformLike", CreateUniform});
  kernels.push_back({"RandomNormal", CreateNormal});
  kernels.push_back({"RandomNormalLike", CreateNormal});
  kernels.push_back({"Bernoulli", CreateBernoulli});
  kernels.push_back({"plait.Dropout", CreateDropout});
}

}  // namespace plait::reference
