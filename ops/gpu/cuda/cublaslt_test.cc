// The real cuBLASLt holds the descriptors, and so checks each attribute. A fake then reads them
// back and multiplies on the host, as the documentation defines. None of this runs on a GPU.

#include "ops/gpu/cuda/cublaslt.h"

#include <algorithm>
#include <vector>

#include "absl/strings/str_cat.h"
#include "device/cuda/fake_driver_testing.h"
#include "gtest/gtest.h"
#include "ops/gpu/cuda/cuda_vendor.h"

namespace plait::gpu {
namespace {

constexpr size_t kFakeGemmWorkspace = 1000;

struct FakeLt {
  decltype(&cublasLtMatrixLayoutGetAttribute) get_layout = nullptr;
  decltype(&cublasLtMatmulDescGetAttribute) get_operation = nullptr;
  decltype(&cublasLtMatmulPreferenceGetAttribute) get_preference = nullptr;
  int handles = 0;
  uint32_t least_alignment = 1;  // It has no algorithm for less.
  // Of the last call.
  int32_t compute_type = 0;
  uint32_t data_type = 0;
  uint64_t alignment_used = 0;
  const char* workspace_end = nullptr;
};
constinit FakeLt fake_lt;

template <typename T>
T ReadLt(auto getter, auto descriptor, auto attribute) {
  T value{};
  size_t written = 0;
  EXPECT_EQ(getter(descriptor, attribute, &value, sizeof(value), &written), CUBLAS_STATUS_SUCCESS);
  return value;
}

// op(M), for a column-major M of float32.
struct LtMatrix {
  LtMatrix(const void* start, cublasLtMatrixLayout_t layout, int32_t operation, uint64_t alignment)
      : data(static_cast<float*>(const_cast<void*>(start))) {
    const auto get = fake_lt.get_layout;
    rows = ReadLt<uint64_t>(get, layout, CUBLASLT_MATRIX_LAYOUT_ROWS);
    columns = ReadLt<uint64_t>(get, layout, CUBLASLT_MATRIX_LAYOUT_COLS);
    column_step = ReadLt<int64_t>(get, layout, CUBLASLT_MATRIX_LAYOUT_LD);
    batch = ReadLt<int32_t>(get, layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT);
    batch_step = ReadLt<int64_t>(get, layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET);
    EXPECT_EQ(ReadLt<int32_t>(get, layout, CUBLASLT_MATRIX_LAYOUT_ORDER), CUBLASLT_ORDER_COL);
    EXPECT_GE(column_step, rows);
    EXPECT_EQ((reinterpret_cast<uintptr_t>(start) | 4 * column_step | 4 * batch_step) % alignment,
              0);
    if (operation == CUBLAS_OP_T) {
      std::swap(rows, columns);
      std::swap(row_step, column_step);
    }
  }
  float& at(int64_t i, int64_t row, int64_t column) const {
    return data[i * batch_step + row * row_step + column * column_step];
  }

  float* data;
  int64_t batch, rows, columns, batch_step, row_step = 1, column_step;
};

// An algorithm is the alignments that it was promised, and it relies on all of them.
cublasStatus_t FakeHeuristic(cublasLtHandle_t, cublasLtMatmulDesc_t operation,
                             cublasLtMatrixLayout_t a, cublasLtMatrixLayout_t,
                             cublasLtMatrixLayout_t, cublasLtMatrixLayout_t,
                             cublasLtMatmulPreference_t preference, int,
                             cublasLtMatmulHeuristicResult_t* result, int* count) {
  EXPECT_EQ(cuda::FakeDriver::CurrentDevice(), 0);
  const auto get = fake_lt.get_preference;
  EXPECT_EQ(ReadLt<uint32_t>(get, preference, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK),
            CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE);
  fake_lt.compute_type =
      ReadLt<int32_t>(fake_lt.get_operation, operation, CUBLASLT_MATMUL_DESC_COMPUTE_TYPE);
  fake_lt.data_type = ReadLt<uint32_t>(fake_lt.get_layout, a, CUBLASLT_MATRIX_LAYOUT_TYPE);
  *result = {.workspaceSize = kFakeGemmWorkspace, .state = CUBLAS_STATUS_SUCCESS};
  for (int i = 0;
       const auto attribute :
       {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES,
        CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES}) {
    result->algo.data[i++] = ReadLt<uint32_t>(get, preference, attribute);
  }
  *count = 1;
  return result->algo.data[0] < fake_lt.least_alignment ? CUBLAS_STATUS_NOT_SUPPORTED
                                                        : CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t FakeMatmul(cublasLtHandle_t, cublasLtMatmulDesc_t operation, const void* alpha,
                          const void* a_data, cublasLtMatrixLayout_t a_layout, const void* b_data,
                          cublasLtMatrixLayout_t b_layout, const void* beta, const void* c_data,
                          cublasLtMatrixLayout_t c_layout, void* d_data,
                          cublasLtMatrixLayout_t d_layout, const cublasLtMatmulAlgo_t* algorithm,
                          void* workspace, size_t workspace_bytes, cudaStream_t stream) {
  EXPECT_EQ(cuda::FakeDriver::CurrentDevice(), 0);
  EXPECT_NE(stream, nullptr);
  EXPECT_EQ(*static_cast<const float*>(beta), 0);
  EXPECT_EQ(reinterpret_cast<uintptr_t>(workspace) % 256, 0);
  EXPECT_GE(workspace_bytes, kFakeGemmWorkspace);
  fake_lt.workspace_end = static_cast<char*>(workspace) + workspace_bytes;
  fake_lt.alignment_used = algorithm->data[0];

  const auto transposed = [&](auto which) {
    return ReadLt<int32_t>(fake_lt.get_operation, operation, which);
  };
  const LtMatrix a(a_data, a_layout, transposed(CUBLASLT_MATMUL_DESC_TRANSA), algorithm->data[0]);
  const LtMatrix b(b_data, b_layout, transposed(CUBLASLT_MATMUL_DESC_TRANSB), algorithm->data[1]);
  const LtMatrix c(c_data, c_layout, CUBLAS_OP_N, algorithm->data[2]);
  const LtMatrix d(d_data, d_layout, CUBLAS_OP_N, algorithm->data[3]);
  if (a.columns != b.rows || a.rows != d.rows || b.columns != d.columns || a.batch != d.batch ||
      b.batch != d.batch || c.batch != d.batch) {
    return CUBLAS_STATUS_INVALID_VALUE;
  }
  for (int64_t at = 0; at < d.batch * d.rows * d.columns; ++at) {
    const int64_t i = at / d.columns / d.rows, row = at / d.columns % d.rows;
    float sum = 0;
    for (int64_t j = 0; j < a.columns; ++j) sum += a.at(i, row, j) * b.at(i, j, at % d.columns);
    d.at(i, row, at % d.columns) = *static_cast<const float*>(alpha) * sum;
  }
  return CUBLAS_STATUS_SUCCESS;
}

class CublasLtOnFakeDriver : public cuda::OnFakeDriver {
 protected:
  static constexpr int64_t kRoom = 256;  // Elements for each operand.
  static constexpr GemmShape kSquare = {DType::kFloat32, 1,         4,        4, 4,
                                        {0, 4, 1},       {0, 4, 1}, {0, 4, 1}};

  void TearDown() override {
    EXPECT_EQ(fake_lt.handles, 0);
    fake_lt = {};
    OnFakeDriver::TearDown();
  }

  std::unique_ptr<CublasLtPlanner> Planner(bool allow_tf32 = false) {
    SharedLibrary library =
        cuda::OpenToolkitLibrary(absl::StrCat("libcublasLt.so.", CUBLAS_VER_MAJOR)).value();
    library.Bind("cublasLtMatrixLayoutGetAttribute", fake_lt.get_layout);
    library.Bind("cublasLtMatmulDescGetAttribute", fake_lt.get_operation);
    library.Bind("cublasLtMatmulPreferenceGetAttribute", fake_lt.get_preference);
    CublasLtApi api = CublasLtApi::Open().value();
    api.cublasLtCreate = [](cublasLtHandle_t* handle) {
      *handle = reinterpret_cast<cublasLtHandle_t>(&++fake_lt.handles);
      return CUBLAS_STATUS_SUCCESS;
    };
    api.cublasLtDestroy = [](cublasLtHandle_t) {
      --fake_lt.handles;
      return CUBLAS_STATUS_SUCCESS;
    };
    api.cublasLtMatmulAlgoGetHeuristic = FakeHeuristic;
    api.cublasLtMatmul = FakeMatmul;
    return CublasLtPlanner::Create(api, *context_, allow_tf32).value();
  }

  // `shifted` says which operand, if any, starts one element past an aligned address.
  void ExpectProduct(const CublasLtPlanner& planner, const GemmShape& shape, int shifted) {
    const Routine routine = planner.Gemm(shape).value().value();
    const Buffer memory = context_->Allocate(3 * kRoom * sizeof(float)).value();
    float* const all = static_cast<float*>(memory.handle);
    for (int i = 0; i < 3 * kRoom; ++i) all[i] = static_cast<float>(i * 7 % 23);
    const auto start = [&](int operand) { return operand * kRoom + (operand == shifted); };
    const auto at = [&](int operand, MatrixLayout l, int64_t i, int64_t row, int64_t column) {
      return start(operand) + i * l.batch_stride + row * l.row_stride + column * l.column_stride;
    };
    std::vector<float> expected(all, all + 3 * kRoom);
    for (int64_t e = 0; e < shape.batch * shape.m * shape.n; ++e) {
      const int64_t i = e / shape.n / shape.m, row = e / shape.n % shape.m, column = e % shape.n;
      float& y = expected[at(2, shape.y, i, row, column)] = 0;
      for (int64_t j = 0; j < shape.k; ++j) {
        y += all[at(0, shape.a, i, row, j)] * all[at(1, shape.b, i, j, column)];
      }
    }

    const Buffer scratch = context_->Allocate(kBufferAlignment + routine.scratch_bytes).value();
    ASSERT_EQ(
        routine.run(*context_->CreateStream().value(),
                    {memory.at(4 * start(0)), memory.at(4 * start(1)), memory.at(4 * start(2))},
                    scratch.at(kBufferAlignment)),
        absl::OkStatus());
    EXPECT_TRUE(std::equal(expected.begin(), expected.end(), all));
    EXPECT_LE(fake_lt.workspace_end - static_cast<char*>(scratch.handle), scratch.size);
  }
};

// Both orders, dense and padded, with the batch apart and shared.
std::vector<MatrixLayout> LayoutsOf(int64_t rows, int64_t columns) {
  return {{rows * columns, columns, 1}, {0, columns + 3, 1}, {41, 1, rows}, {0, 1, rows + 1}};
}

TEST_F(CublasLtOnFakeDriver, EveryLayoutMatchesPlainLoops) {
  const auto planner = Planner();
  int cases = 0;
  for (const auto& [batch, m, n, k] : {std::array<int64_t, 4>{1, 2, 3, 5},
                                       {3, 4, 8, 4},
                                       {2, 1, 3, 5},
                                       {2, 3, 1, 5},
                                       {2, 3, 5, 1},
                                       {1, 1, 1, 1}}) {
    for (const MatrixLayout& a : LayoutsOf(m, k)) {
      for (const MatrixLayout& b : LayoutsOf(k, n)) {
        // The second has the batch inside the rows, as heads are.
        for (const MatrixLayout& y : {MatrixLayout{m * n, n, 1}, {n, batch * n, 1}}) {
          SCOPED_TRACE(cases);
          ExpectProduct(*planner, {DType::kFloat32, batch, m, n, k, a, b, y}, cases++ % 5);
        }
      }
    }
  }
}

TEST_F(CublasLtOnFakeDriver, AlignedOperandsGetTheAlignedAlgorithm) {
  ExpectProduct(*Planner(), kSquare, /*shifted=*/-1);
  EXPECT_EQ(fake_lt.alignment_used, 16);
  ExpectProduct(*Planner(), kSquare, /*shifted=*/2);
  EXPECT_EQ(fake_lt.alignment_used, 4);
}

TEST_F(CublasLtOnFakeDriver, SumsInFloat32AndUsesTf32OnlyOnRequest) {
  for (const auto& [dtype, type] : {std::pair(DType::kFloat32, CUDA_R_32F),
                                    {DType::kFloat16, CUDA_R_16F},
                                    {DType::kBFloat16, CUDA_R_16BF}}) {
    for (const bool tf32 : {false, true}) {
      GemmShape shape = kSquare;
      shape.dtype = dtype;
      ASSERT_TRUE(Planner(tf32)->Gemm(shape).value());
      EXPECT_EQ(fake_lt.data_type, type);
      EXPECT_EQ(fake_lt.compute_type,
                tf32 && type == CUDA_R_32F ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F);
    }
  }
}

TEST_F(CublasLtOnFakeDriver, HasNoRoutineThatCouldFailLater) {
  GemmShape tall = kSquare;
  tall.m = int64_t{1} << 31;
  EXPECT_FALSE(Planner()->Gemm(tall).value());
  fake_lt.least_alignment = 16;
  EXPECT_FALSE(Planner()->Gemm(kSquare).value());
}

TEST_F(CublasLtOnFakeDriver, TheVendorFusesAttentionInHalfPrecisionOnly) {
  const auto vendor = CreateCudaVendor(*context_, /*allow_tf32=*/true);
  EXPECT_TRUE(vendor->FusesAttention(DType::kBFloat16));
  EXPECT_FALSE(vendor->Attention({DType::kFloat32}).value());
}

}  // namespace
}  // namespace plait::gpu
