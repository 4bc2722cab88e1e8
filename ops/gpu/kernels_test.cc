// Runs every kernel against the reference tier, on the device that PLAIT_TEST_DEVICE names.

#include "ops/gpu/kernels.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <deque>
#include <optional>
#include <set>
#include <utility>

#include "absl/strings/match.h"
#include "device/error.h"
#include "device/platforms.h"
#include "gtest/gtest.h"
#include "ops/gpu/cases_testing.h"
#include "ops/gpu/families.h"
#include "ops/gpu/host_vendor_testing.h"
#include "ops/gpu/open_device.h"
#include "ops/reference/evaluate.h"

namespace plait::gpu {
namespace {

constexpr int32_t kFaultCode = 7;

// The same device, claiming to be of the other sort, so that work is shared out the other way.
class DisguisedContext final : public GpuContext {
 public:
  explicit DisguisedContext(GpuContext& real) : GpuContext(real.place()), real_(real) {}

  GpuLimits limits() const override {
    GpuLimits limits = real_.limits();
    limits.is_processor = !limits.is_processor;
    limits.compute_units = limits.is_processor ? 2 : 132;
    return limits;
  }
  absl::StatusOr<std::shared_ptr<const GpuFunction>> Compile(const std::string& source) override {
    return real_.Compile(source);
  }
  absl::StatusOr<std::unique_ptr<Stream>> CreateStream() override { return real_.CreateStream(); }
  absl::StatusOr<std::unique_ptr<Event>> CreateEvent() override { return real_.CreateEvent(); }

 private:
  GpuContext& real_;
};

// An array on the device between guards, whose bytes are a NaN in every floating-point type.
class GuardedArray {
 public:
  static constexpr int64_t kGuardBytes = 256;

  GuardedArray(TensorType type, const Tensor* contents, bool aligned)
      : type_(std::move(type)),
        start_(kGuardBytes + (aligned ? 0 : SizeOf(type_.dtype))),
        image_(start_ + type_.bytes() + kGuardBytes, '\xFF') {
    if (contents != nullptr) std::copy_n(contents->data<char>(), type_.bytes(), &image_[start_]);
  }

  absl::Status Upload(DeviceContext& context, Stream& stream) {
    ASSIGN_OR_RETURN(buffer_, context.Allocate(image_.size()));
    address_ = buffer_.at(start_);
    return stream.Copy(buffer_.at(), {Place{}, image_.data()}, image_.size());
  }

  Address* address() { return &address_; }

  // Fails if anything has changed that should not have.
  absl::StatusOr<Tensor> Download(Stream& stream, bool writable) const {
    std::string now(image_.size(), 0);
    RETURN_IF_ERROR(stream.Copy({Place{}, now.data()}, buffer_.at(), now.size()));
    RETURN_IF_ERROR(stream.Synchronize());
    ASSIGN_OR_RETURN(Tensor contents, Tensor::Wrap(type_, &now[start_]).Clone());
    if (writable) now.replace(start_, type_.bytes(), image_, start_, type_.bytes());
    if (now != image_) return Invalid("a stray write, in or beside ", type_.ToString());
    return contents;
  }

 private:
  TensorType type_;
  int64_t start_;
  std::string image_;
  Buffer buffer_;
  Address address_;
};

struct DeviceOutcome {
  std::vector<Tensor> outputs;
  int32_t fault;
};

// Output 0 lies on top of input `overwritten`, unless that is -1.
absl::StatusOr<DeviceOutcome> RunGuarded(DeviceContext& context, const Kernel& kernel,
                                         const OpContext& op, bool aligned, int overwritten) {
  std::deque<GuardedArray> arrays;
  std::vector<const void*> inputs;
  for (int i = 0; i < op.num_inputs(); ++i) {
    GuardedArray& array = arrays.emplace_back(op.type(i), op.constant(i), aligned);
    const bool passed = op.type(i).elements() > 0 && !op.def->static_inputs.contains(i) &&
                        !op.def->type_only_inputs.contains(i);
    inputs.push_back(passed ? array.address() : nullptr);
  }
  std::vector<GuardedArray*> results;
  std::vector<void*> outputs;
  for (const TensorType* type : op.outputs) {
    results.push_back(results.empty() && overwritten >= 0
                          ? &arrays[overwritten]
                          : &arrays.emplace_back(*type, nullptr, aligned));
    outputs.push_back(type->elements() > 0 ? results.back()->address() : nullptr);
  }
  const Tensor no_fault = Tensor::Scalar(int32_t{0});
  GuardedArray& fault = arrays.emplace_back(no_fault.type(), &no_fault, aligned);
  GuardedArray& scratch = arrays.emplace_back(
      TensorType{DType::kUint8, {kernel.traits().scratch_bytes}}, nullptr, true);

  ASSIGN_OR_RETURN(const std::unique_ptr<Stream> stream, context.CreateStream());
  for (GuardedArray& array : arrays) RETURN_IF_ERROR(array.Upload(context, *stream));
  const DeviceCall call = {stream.get(), *fault.address(), kFaultCode};
  RETURN_IF_ERROR(kernel.Run({inputs.data(), outputs.data(), scratch.address(), nullptr, &call}));

  for (int i = 0; i < op.num_inputs(); ++i) {
    RETURN_IF_ERROR(arrays[i].Download(*stream, /*writable=*/i == overwritten).status());
  }
  RETURN_IF_ERROR(scratch.Download(*stream, /*writable=*/true).status());
  ASSIGN_OR_RETURN(const Tensor word, fault.Download(*stream, /*writable=*/true));
  DeviceOutcome outcome = {.fault = *word.data<int32_t>()};
  for (const GuardedArray* result : results) {
    ASSIGN_OR_RETURN(outcome.outputs.emplace_back(), result->Download(*stream, /*writable=*/true));
  }
  return outcome;
}

Tensor CastTo(DType dtype, const Tensor& x) {
  return (*reference::Evaluate(*FindOp("Cast"), {x}, {{"to", static_cast<int64_t>(dtype)}}))[0];
}

// An op with a region is held to its float32 result, rounded once.
absl::StatusOr<std::vector<Tensor>> Expected(const OpContext& op) {
  if (op.attrs.Find("code") == nullptr) return reference::Evaluate(op);
  std::vector<std::optional<Tensor>> inputs;
  for (const ValueInfo* x : op.inputs) inputs.emplace_back(CastTo(DType::kFloat32, *x->constant));
  ASSIGN_OR_RETURN(const std::vector<Tensor> wide, reference::Evaluate(*op.def, inputs, op.attrs));
  return std::vector{CastTo(op.output().dtype, wide[0])};
}

testing::AssertionResult Agrees(const Tensor& got, const Tensor& want, Accuracy accuracy) {
  if (got.type() != want.type()) return testing::AssertionFailure() << "the types differ";
  const auto differs = [](size_t i, auto x, auto y) {
    return testing::AssertionFailure() << "element " << i << " is " << x << ", not " << y;
  };
  if (!IsFloat(want.dtype())) {
    const std::vector<int64_t> x = got.ToInts();
    const std::vector<int64_t> y = want.ToInts();
    const size_t i = std::ranges::mismatch(x, y).in1 - x.begin();
    return i == x.size() ? testing::AssertionSuccess() : differs(i, x[i], y[i]);
  }
  const std::vector<double> x = got.ToDoubles();
  const std::vector<double> y = want.ToDoubles();
  // The spacing of the type's numbers at 1, and its least normal number.
  const auto [unit, tiny] = want.dtype() == DType::kFloat16    ? std::pair(0x1p-10, 0x1p-14)
                            : want.dtype() == DType::kBFloat16 ? std::pair(0x1p-7, 0x1p-126)
                            : want.dtype() == DType::kFloat32  ? std::pair(0x1p-23, 0x1p-126)
                                                               : std::pair(0x1p-52, 0x1p-1022);
  // OpenCL allows its least accurate functions 16 units, which 16 bits are too coarse to show.
  const double units = SizeOf(want.dtype()) == 2 ? (accuracy == Accuracy::kSum ? 2 : 1) : 16;
  double floor = tiny;
  for (const double value : y) {
    if (accuracy == Accuracy::kSum && std::abs(value) < 100)
      floor = std::max(floor, std::abs(value));
  }
  for (size_t i = 0; i < x.size(); ++i) {
    const bool same = std::isnan(y[i]) ? std::isnan(x[i])
                                       : x[i] == y[i] && std::signbit(x[i]) == std::signbit(y[i]);
    const bool near = accuracy != Accuracy::kExact && std::isfinite(y[i]) &&
                      std::abs(x[i] - y[i]) <= units * unit * (std::abs(y[i]) + floor);
    if (!same && !near) return differs(i, x[i], y[i]);
  }
  return testing::AssertionSuccess();
}

class DeviceKernelsTest : public testing::TestWithParam<KernelFamily> {
 protected:
  void SetUp() override {
    const char* name = std::getenv("PLAIT_TEST_DEVICE");
    const absl::StatusOr<Place> place = Place::Parse(name != nullptr ? name : "opencl");
    ASSERT_TRUE(place.ok() && !place->is_host());
    const auto platform = FindPlatform(place->kind);
    ASSERT_TRUE(platform.ok()) << platform.status();
    const auto context = (*platform)->CreateContext(place->index);
    ASSERT_TRUE(context.ok()) << context.status();
    context_ = std::static_pointer_cast<GpuContext>(*context);
  }

  // `op` is `known`, or the same with fewer constants.
  void Check(const KernelLibrary& library, const OpContext& op, const OpContext& known,
             const absl::StatusOr<std::vector<Tensor>>& want) {
    const KernelOr kernel = library.Create(op);
    ASSERT_TRUE(kernel.ok()) << kernel.status();
    const KernelTraits& traits = (*kernel)->traits();
    libraries_used_.insert(traits.library);
    ASSERT_TRUE(want.ok() || traits.fault != nullptr) << want.status();

    std::vector<std::pair<bool, int>> layouts = {{false, -1}, {true, -1}, {true, -1}};
    for (int i = 0; i < op.num_inputs(); ++i) {
      if (traits.overwritable.contains(i)) layouts.emplace_back(true, i);
    }
    std::optional<Tensor> earlier;
    for (const auto& [aligned, overwritten] : layouts) {
      SCOPED_TRACE(absl::StrCat(aligned ? "aligned" : "unaligned", ", over input ", overwritten));
      const auto got = RunGuarded(*context_, **kernel, known, aligned, overwritten);
      ASSERT_TRUE(got.ok()) << got.status();
      ASSERT_EQ(got->fault, want.ok() ? 0 : kFaultCode);
      for (int i = 0; want.ok() && i < op.num_outputs; ++i) {
        ASSERT_TRUE(Agrees(got->outputs[i], (*want)[i], GetParam().accuracy)) << "in output " << i;
      }
      ASSERT_TRUE(!earlier || Identical(*earlier, got->outputs[0])) << "the bits have changed";
      if (aligned) earlier = got->outputs[0];
    }
  }

  // Whether it needs float64, and the device has none.
  bool IsBeyondDevice(const KernelCase& spec, const OpContext& op) const {
    const bool doubles =
        absl::StrContains(spec.ToString(), "f64") || op.output().dtype == DType::kFloat64;
    return doubles && !context_->limits().has_float64;
  }

  std::shared_ptr<GpuContext> context_;
  std::set<std::string> libraries_used_;
};

TEST_P(DeviceKernelsTest, MatchTheReference) {
  DisguisedContext disguised(*context_);
  const auto emitted = CreateKernels(*context_, std::make_unique<DecliningVendor>());
  const auto reshared = CreateKernels(disguised, std::make_unique<DecliningVendor>());
  // A GPU keeps work as small as these cases from its vendor, and a processor does not.
  GpuContext& processor = context_->limits().is_processor ? *context_ : disguised;
  const auto described = CreateKernels(processor, CreateHostVendor());
  const auto vendors = CreateKernels(processor, CreateVendor(*context_, /*allow_tf32=*/false));

  for (const KernelCase& spec : GetParam().cases()) {
    SCOPED_TRACE(spec.ToString());
    const CaseOp op(spec);
    const auto want = Expected(op.known());
    const auto check = [&](const char* name, const KernelLibrary& library, const OpContext& seen) {
      SCOPED_TRACE(name);
      Check(library, seen, op.known(), want);
    };
    if (IsBeyondDevice(spec, op.known())) {
      EXPECT_FALSE(emitted->Has(op.unknown()));
      continue;
    }
    ASSERT_TRUE(emitted->Has(op.unknown()));
    check("emitted", *emitted, op.known());
    check("shared out the other way, with no constants", *reshared, op.unknown());
    if (!GetParam().uses_vendor) continue;
    check("described to a vendor", *described, op.unknown());
    if (vendors->Has(op.unknown())) check("by its vendor", *vendors, op.unknown());
  }
  if (GetParam().uses_vendor) {
    EXPECT_TRUE(libraries_used_.contains("host"));
    // Only attention may be unknown to the device's own vendor.
    EXPECT_GE(libraries_used_.size(), GetParam().name == "Attention" ? 2 : 3);
  }
}

INSTANTIATE_TEST_SUITE_P(All, DeviceKernelsTest, testing::ValuesIn(KernelFamilies()),
                         testing::PrintToStringParamName());

TEST(KernelCasesTest, CoverEveryKernel) {
  std::set<std::string> tested;
  for (const KernelFamily& family : KernelFamilies()) {
    for (const KernelCase& spec : family.cases()) tested.insert(spec.op);
  }
  for (const DeviceKernel& kernel : AllDeviceKernels()) {
    EXPECT_TRUE(tested.contains(std::string(kernel.op))) << kernel.op;
  }
}

}  // namespace
}  // namespace plait::gpu
