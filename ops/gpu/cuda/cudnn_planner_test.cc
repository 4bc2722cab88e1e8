// The real cuDNN checks the graphs, chooses engines and builds plans, for an H100 that is only
// described to it. Handles and execution are faked. None of this runs on a GPU.

#include "ops/gpu/cuda/cudnn_planner.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <string_view>
#include <vector>

#include "device/cuda/fake_driver_testing.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace plait::gpu {
namespace {

using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::Not;

constexpr std::string_view kDescribedDevice = R"({
    "deviceName": "H100", "deviceVer": 900, "driverVer": 13000, "cudaDeviceId": 0, "pciDeviceId": 0,
    "multiProcessorCount": 132, "warpSize": 32, "maxCtasPerSM": 32, "maxThreadsPerSM": 2048,
    "maxThreadsPerBlock": 1024, "maxBlockSize": [1024, 1024, 64],
    "maxGridSize": [2147483647, 65535, 65535], "regsPerBlock": 65536, "maxRegistersPerSM": 65536,
    "maxSharedMemoryPerBlock": 49152, "maxSharedMemoryPerBlockOptin": 232448,
    "reservedSharedMemoryPerBlock": 1024, "l2CacheSize": 52428800, "totalGlobalMem": 85000000000,
    "smClockRateKHz": 1980000, "memClockRateKHz": 2619000, "isTccDriver": 0,
    "supportCoopLaunch": 1})";

struct FakeDnn {
  CudnnApi real;
  Descriptor device;
  std::map<cudnnHandle_t, cudaStream_t> handles;
  int plans = 0;
  void* unfinished_plan = nullptr;
  Descriptor configuration;                          // Of the last plan.
  std::vector<std::vector<int64_t>> sizes, strides;  // Of each tensor.
  // Of the last call.
  std::vector<int64_t> numbers;
  std::vector<void*> pointers;
  void* workspace = nullptr;
  std::function<void(cudaStream_t)> execute;
};
FakeDnn* fake_dnn = nullptr;

// Names the described device wherever the planner names its handle.
cudnnStatus_t SetWithoutDevice(void* descriptor, cudnnBackendAttributeName_t name,
                               cudnnBackendAttributeType_t tag, int64_t count, const void* values) {
  FakeDnn& f = *fake_dnn;
  const auto set_device = [&](cudnnBackendAttributeName_t attribute) {
    return f.real.cudnnBackendSetAttribute(descriptor, attribute, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1,
                                           &f.device);
  };
  const auto* ints = static_cast<const int64_t*>(values);
  const auto* pointers = static_cast<void* const*>(values);
  if (name == CUDNN_ATTR_OPERATIONGRAPH_HANDLE) return CUDNN_STATUS_SUCCESS;
  if (name == CUDNN_ATTR_EXECUTION_PLAN_HANDLE)
    return set_device(CUDNN_ATTR_EXECUTION_PLAN_DEVICEPROP);
  if (name == CUDNN_ATTR_ENGINEHEUR_MODE) set_device(CUDNN_ATTR_ENGINEHEUR_DEVICEPROP);
  if (name == CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG) {
    f.configuration = {*pointers};
    f.unfinished_plan = descriptor;
    ++f.plans;
  }
  if (name == CUDNN_ATTR_TENSOR_DIMENSIONS) f.sizes.emplace_back(ints, ints + count);
  if (name == CUDNN_ATTR_TENSOR_STRIDES) f.strides.emplace_back(ints, ints + count);
  if (name == CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS) f.numbers.assign(ints, ints + count);
  if (name == CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS) f.pointers.assign(pointers, pointers + count);
  if (name == CUDNN_ATTR_VARIANT_PACK_WORKSPACE) f.workspace = *pointers;
  return f.real.cudnnBackendSetAttribute(descriptor, name, tag, count, values);
}

void LeavePlansUnbuilt(CudnnApi& api) {
  api.cudnnBackendFinalize = [](void* descriptor) {
    if (descriptor == std::exchange(fake_dnn->unfinished_plan, nullptr))
      return CUDNN_STATUS_SUCCESS;
    return fake_dnn->real.cudnnBackendFinalize(descriptor);
  };
  api.cudnnBackendGetAttribute = [](void* descriptor, cudnnBackendAttributeName_t name,
                                    cudnnBackendAttributeType_t tag, int64_t most, int64_t* count,
                                    void* values) {
    if (name == CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE) {
      descriptor = fake_dnn->configuration.raw;
      name = CUDNN_ATTR_ENGINECFG_WORKSPACE_SIZE;
    }
    return fake_dnn->real.cudnnBackendGetAttribute(descriptor, name, tag, most, count, values);
  };
}

class CudnnOnFakeDriver : public cuda::OnFakeDriver {
 protected:
  void SetUp() override {
    OnFakeDriver::SetUp();
    fake_dnn = &fake_;
    const CudnnApi& api = fake_.real = CudnnApi::Open().value();
    api.cudnnBackendCreateDescriptor(CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR, &fake_.device.raw);
    api.cudnnBackendSetAttribute(fake_.device.raw, CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION,
                                 CUDNN_TYPE_CHAR, kDescribedDevice.size(), kDescribedDevice.data());
    ASSERT_EQ(api.Check(api.cudnnBackendFinalize(fake_.device.raw)), absl::OkStatus());
  }

  void TearDown() override {
    EXPECT_TRUE(fake_.handles.empty());
    fake_.real.cudnnBackendDestroyDescriptor(fake_.device.raw);
    OnFakeDriver::TearDown();
  }

  std::unique_ptr<CudnnPlanner> Planner(bool allow_tf32 = false) {
    CudnnApi api = fake_.real;
    api.cudnnBackendSetAttribute = SetWithoutDevice;
    if (!builds_plans_) LeavePlansUnbuilt(api);
    api.cudnnCreate = [](cudnnHandle_t* handle) {
      EXPECT_EQ(cuda::FakeDriver::CurrentDevice(), 0);
      *handle = reinterpret_cast<cudnnHandle_t>(new char);
      fake_dnn->handles[*handle] = nullptr;
      return CUDNN_STATUS_SUCCESS;
    };
    api.cudnnDestroy = [](cudnnHandle_t handle) {
      EXPECT_EQ(fake_dnn->handles.erase(handle), 1);
      delete reinterpret_cast<char*>(handle);
      return CUDNN_STATUS_SUCCESS;
    };
    api.cudnnSetStream = [](cudnnHandle_t handle, cudaStream_t stream) {
      const cudaStream_t earlier = std::exchange(fake_dnn->handles.at(handle), stream);
      EXPECT_TRUE(earlier == nullptr || earlier == stream) << "two streams share a handle";
      return CUDNN_STATUS_SUCCESS;
    };
    api.cudnnBackendExecute = [](cudnnHandle_t handle, void*, void*) {
      EXPECT_EQ(cuda::FakeDriver::CurrentDevice(), 0);
      fake_dnn->execute(fake_dnn->handles.at(handle));
      return CUDNN_STATUS_SUCCESS;
    };
    return CudnnPlanner::Create(api, *context_, allow_tf32).value();
  }

  std::vector<cudnnBackendNumericalNote_t> NotesOfLastPlan() const {
    Descriptors d(fake_.real);
    const Descriptor engine = d.GetDescriptors(fake_.configuration, CUDNN_ATTR_ENGINECFG_ENGINE,
                                               CUDNN_BACKEND_ENGINE_DESCRIPTOR, 1)
                                  .at(0);
    return d.Get<cudnnBackendNumericalNote_t>(engine, CUDNN_ATTR_ENGINE_NUMERICAL_NOTE,
                                              CUDNN_NUMERICAL_NOTE_TYPE_COUNT);
  }

  FakeDnn fake_;
  bool builds_plans_ = true;
};

// cuDNN offers its attention engines only if it finds a driver's library, for which the toolkit's
// stub will do. To build their plans it would load a kernel on the device, so that step is left
// out.
class CudnnAttentionOnFakeDriver : public CudnnOnFakeDriver {
 protected:
  void SetUp() override {
    CudnnOnFakeDriver::SetUp();
    builds_plans_ = false;
    if (!SharedLibrary::Open({"libcuda.so.1"}).ok() &&
        !cuda::OpenToolkitLibrary("stubs/libcuda.so").ok()) {
      GTEST_SKIP() << "there is no driver, and no stub of one";
    }
  }
};

constexpr WindowAxis kSameAxis = {56, 56, 3, 1, 1, 1, 1};

ConvShape ResidualLayer(DType dtype) { return {dtype, 8, 64, 64, 1, {kSameAxis, kSameAxis}}; }

// With the heads inside the rows, as a transformer has them.
AttentionShape HeadsInRows(DType dtype, int64_t keys, int64_t depth) {
  const AttentionShape::Layout q = {16 * 12 * depth, depth, 12 * depth, 1};
  const AttentionShape::Layout k = {keys * 12 * depth, depth, 12 * depth, 1};
  return {dtype, 2, 12, 16, keys, depth, depth, 0.125f, q, k, k, q};
}

TEST_F(CudnnOnFakeDriver, PlansTheConvolutionsOfRealModels) {
  const auto planner = Planner();
  constexpr WindowAxis kStem = {224, 112, 7, 2, 1, 3, 3}, kPoint = {14, 14, 1, 1, 1, 0, 0};
  constexpr WindowAxis kDilated = {20, 16, 3, 1, 2, 0, 0}, kUnit = {1, 1, 1, 1, 1, 0, 0};
  for (const DType dtype : {DType::kFloat32, DType::kFloat16, DType::kBFloat16}) {
    for (int i = 0; const ConvShape& shape : {ResidualLayer(dtype),
                                              {dtype, 1, 3, 64, 1, {kStem, kStem}},
                                              {dtype, 2, 1024, 256, 1, {kPoint, kPoint}},
                                              {dtype, 1, 32, 32, 32, {kSameAxis, kSameAxis}},
                                              {dtype, 1, 16, 24, 2, {kUnit, kDilated}},
                                              {dtype, 1, 8, 8, 1, {kPoint, kDilated, kDilated}}}) {
      const Vendor::RoutineOr routine = planner->Convolution(shape);
      EXPECT_TRUE(routine.ok() && *routine) << Name(dtype) << " " << i << " " << routine.status();
      ++i;
    }
  }
}

TEST_F(CudnnOnFakeDriver, PlansGradientsThatAreExactAndRepeatable) {
  const auto planner = Planner();
  using Lists = std::vector<std::vector<int64_t>>;
  const std::vector<int64_t> x = {8, 32, 56, 56}, w = {64, 32, 3, 3}, y = {8, 64, 56, 56};
  std::vector<Routine> routines;
  for (const auto& [result, operands] : {std::pair(ConvResult::kInputGradient, Lists{y, w, x}),
                                         {ConvResult::kWeightGradient, {x, y, w}}}) {
    fake_.sizes.clear();
    routines.push_back(
        planner->Convolution({DType::kFloat32, 8, 32, 64, 1, {kSameAxis, kSameAxis}, result})
            .value()
            .value());
    EXPECT_EQ(fake_.sizes, operands);
    EXPECT_THAT(NotesOfLastPlan(), Not(Contains(CUDNN_NUMERICAL_NOTE_TENSOR_CORE)));
    EXPECT_THAT(NotesOfLastPlan(), Not(Contains(CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC)));
  }
}

TEST_F(CudnnOnFakeDriver, DescribesChannelsLastInCudnnsOrder) {
  EXPECT_TRUE(Planner()
                  ->Convolution(
                      {DType::kFloat32, 2, 6, 4, 2, {{5, 3, 3, 1, 1, 0, 0}, {7, 6, 2, 1, 1, 0, 0}}})
                  .value());
  using Lists = std::vector<std::vector<int64_t>>;
  EXPECT_EQ(fake_.sizes, (Lists{{2, 6, 5, 7}, {4, 3, 3, 2}, {2, 4, 3, 6}}));
  EXPECT_EQ(fake_.strides, (Lists{{210, 1, 42, 6}, {18, 1, 6, 3}, {72, 1, 24, 4}}));
}

TEST_F(CudnnOnFakeDriver, KeepsFloat32OffTensorCoresUnlessAllowed) {
  for (const bool tf32 : {false, true}) {
    for (const DType dtype : {DType::kFloat32, DType::kFloat16}) {
      const Routine routine = Planner(tf32)->Convolution(ResidualLayer(dtype)).value().value();
      EXPECT_EQ(std::ranges::count(NotesOfLastPlan(), CUDNN_NUMERICAL_NOTE_TENSOR_CORE),
                tf32 || dtype != DType::kFloat32);
      EXPECT_THAT(NotesOfLastPlan(), Not(Contains(CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC)));
    }
  }
}

TEST_F(CudnnOnFakeDriver, LayersThatAreAlikeShareAPlan) {
  const auto planner = Planner();
  const Routine first = planner->Convolution(ResidualLayer(DType::kFloat16)).value().value();
  const int plans = fake_.plans;
  EXPECT_TRUE(planner->Convolution(ResidualLayer(DType::kFloat16)).value());
  EXPECT_EQ(fake_.plans, plans);
  EXPECT_TRUE(planner->Convolution(ResidualLayer(DType::kBFloat16)).value());
  EXPECT_GT(fake_.plans, plans);
}

TEST_F(CudnnOnFakeDriver, CopiesUnalignedOperandsThroughTheScratch) {
  constexpr WindowAxis kPoint = {2, 2, 1, 1, 1, 0, 0};
  constexpr int64_t kBytes = 64, kApart = 128;  // Of x, w and y alike.
  const auto early = context_->CreateStream().value();
  const Routine routine =
      Planner()->Convolution({DType::kFloat32, 1, 4, 4, 1, {kPoint, kPoint}}).value().value();
  const auto late = context_->CreateStream().value();
  const Buffer memory = context_->Allocate(3 * kApart).value();
  const Buffer scratch = context_->Allocate(kBufferAlignment + routine.scratch_bytes).value();

  // In place of a convolution, y gets the first half of x and the second half of w.
  fake_.execute = [&](cudaStream_t stream) {
    EXPECT_THAT(fake_.numbers, ElementsAre(1, 2, 3));
    EXPECT_EQ(reinterpret_cast<uintptr_t>(fake_.workspace) % 256, 0);
    const auto at = [&](int i) { return reinterpret_cast<CUdeviceptr>(fake_.pointers[i]); };
    EXPECT_EQ((at(0) | at(1) | at(2)) % 16, 0);
    for (const int i : {0, 1}) {
      context_->primary()->driver().cuMemcpyAsync(at(2) + i * kBytes / 2, at(i) + i * kBytes / 2,
                                                  kBytes / 2, stream);
    }
  };
  for (int shifts = 0; shifts < 8; ++shifts) {
    auto* const bytes = static_cast<uint8_t*>(memory.handle);
    std::iota(bytes, bytes + memory.size, shifts);
    const auto start = [&](int i) { return i * kApart + 4 * (shifts >> i & 1); };
    std::vector<uint8_t> expected(bytes, bytes + memory.size);
    for (int i = 0; i < kBytes; ++i) expected[start(2) + i] = bytes[start(i >= kBytes / 2) + i];

    Stream& stream = shifts % 2 == 0 ? *early : *late;
    ASSERT_EQ(routine.run(stream, {memory.at(start(0)), memory.at(start(1)), memory.at(start(2))},
                          scratch.at(kBufferAlignment)),
              absl::OkStatus());
    ASSERT_EQ(stream.Synchronize(), absl::OkStatus());
    EXPECT_TRUE(std::equal(expected.begin(), expected.end(), bytes)) << shifts;
  }
  EXPECT_LE(static_cast<char*>(fake_.pointers[2]) + kBytes - static_cast<char*>(scratch.handle),
            scratch.size);
}

TEST_F(CudnnAttentionOnFakeDriver, FindsAnEngineWithEveryKindOfMask) {
  using Layout = AttentionShape::Layout;
  const auto planner = Planner();
  for (const DType dtype : {DType::kFloat16, DType::kBFloat16}) {
    EXPECT_TRUE(planner->Attention(HeadsInRows(dtype, 37, 64)).value());
    AttentionShape shape = HeadsInRows(dtype, 24, 32);
    for (const Layout& mask : {Layout{0, 0, 0, 1},
                               {24, 0, 0, 1},
                               {0, 0, 24, 1},
                               {384, 0, 24, 1},
                               {0, 384, 24, 1},
                               {4608, 384, 24, 1}}) {
      shape.mask = mask;
      EXPECT_TRUE(planner->Attention(shape).value()) << ToString(mask);
    }
  }
}

TEST_F(CudnnAttentionOnFakeDriver, PassesTheMaskBeforeTheValuesAndTheScaleLast) {
  AttentionShape shape = HeadsInRows(DType::kFloat16, 24, 32);
  shape.mask = {24, 0, 0, 1};
  const Routine routine = Planner()->Attention(shape).value().value();
  EXPECT_THAT(fake_.sizes[1], ElementsAre(2, 12, 32, 24));
  EXPECT_THAT(fake_.sizes[2], ElementsAre(2, 1, 16, 24));
  EXPECT_THAT(fake_.sizes[3], ElementsAre(2, 12, 24, 32));

  const Buffer memory = context_->Allocate(routine.scratch_bytes).value();
  fake_.execute = [&](cudaStream_t) { EXPECT_EQ(*static_cast<float*>(fake_.pointers[5]), 0.125f); };
  ASSERT_EQ(
      routine.run(*context_->CreateStream().value(), std::vector(5, memory.at()), memory.at()),
      absl::OkStatus());
  EXPECT_THAT(fake_.numbers, ElementsAre(1, 2, 3, 4, 5, 6));
}

TEST_F(CudnnAttentionOnFakeDriver, HasNoRoutineWhereCudnnHasNone) {
  const auto planner = Planner();
  EXPECT_FALSE(planner->Attention(HeadsInRows(DType::kFloat16, 16, 12)).value());
  EXPECT_FALSE(planner->Attention(HeadsInRows(DType::kFloat16, 1, 32)).value());
  EXPECT_FALSE(planner->Attention(HeadsInRows(DType::kFloat16, 16, 2048)).value());
  EXPECT_FALSE(planner->Attention(HeadsInRows(DType::kFloat32, 16, 32)).value());
}

}  // namespace
}  // namespace plait::gpu
