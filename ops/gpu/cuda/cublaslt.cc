// cuBLASLt's matrices are column-major, and a row-major matrix read that way is its transpose. So
// y = a * b is computed as transpose(y) = transpose(b) * transpose(a): the library's A is b, its B
// is a, and its C and D are both y.

#include "ops/gpu/cuda/cublaslt.h"

#include <algorithm>
#include <array>
#include <limits>
#include <numeric>
#include <optional>
#include <type_traits>

#include "device/error.h"
#include "ops/gpu/cuda/alignment.h"

namespace plait::gpu {

// One serves every thread and stream, since each call is given its own stream and workspace.
struct CublasLtPlanner::Handle {
  Handle(const CublasLtApi& api, std::shared_ptr<cuda::PrimaryContext> primary)
      : api(api), primary(std::move(primary)) {}
  Handle(const Handle&) = delete;
  Handle& operator=(const Handle&) = delete;
  ~Handle() {
    if (raw == nullptr) return;
    primary->CleanUpOutsideCapture([destroy = api.cublasLtDestroy, raw = raw] { destroy(raw); });
  }

  absl::Status Check(cublasStatus_t status) const {
    if (status == CUBLAS_STATUS_SUCCESS) return absl::OkStatus();
    return {status == CUBLAS_STATUS_ALLOC_FAILED ? absl::StatusCode::kResourceExhausted
                                                 : absl::StatusCode::kInternal,
            absl::StrCat(primary->place().ToString(), ": cuBLASLt failed with ",
                         api.cublasLtGetStatusName(status))};
  }

  const CublasLtApi api;
  const std::shared_ptr<cuda::PrimaryContext> primary;
  cublasLtHandle_t raw = nullptr;
};

namespace {

// What NVIDIA recommends for its largest devices. An algorithm takes only what it needs of it.
constexpr uint64_t kMostGemmWorkspace = uint64_t{32} << 20;
// Some kernels put the batch on an axis of the grid that holds no more.
constexpr int64_t kMostGemmBatch = 65535;

template <typename Pointer>
using LtOwner = std::shared_ptr<std::remove_pointer_t<Pointer>>;

// A matrix as it lies in memory, and what makes of that the transpose of Plait's operand.
struct ColumnMajor {
  int64_t rows, columns, leading, batch_stride;
  cublasOperation_t operation;
};

ColumnMajor ToColumnMajor(const MatrixLayout& layout, int64_t batch, int64_t rows,
                          int64_t columns) {
  const int64_t batch_stride = batch == 1 ? 0 : layout.batch_stride;
  // The stride of an axis of size 1 means nothing, but the library checks it all the same.
  if (layout.column_stride == 1) {
    return {columns, rows, rows == 1 ? columns : layout.row_stride, batch_stride, CUBLAS_OP_N};
  }
  return {rows, columns, columns == 1 ? rows : layout.column_stride, batch_stride, CUBLAS_OP_T};
}

cudaDataType ToCublasType(DType dtype) {
  return dtype == DType::kFloat32   ? CUDA_R_32F
         : dtype == DType::kFloat16 ? CUDA_R_16F
                                    : CUDA_R_16BF;
}

class LtProduct {
 public:
  LtProduct(std::shared_ptr<const CublasLtPlanner::Handle> handle, const GemmShape& shape)
      : handle_(std::move(handle)),
        dtype_(shape.dtype),
        batch_(shape.batch),
        matrices_{ToColumnMajor(shape.b, shape.batch, shape.k, shape.n),
                  ToColumnMajor(shape.a, shape.batch, shape.m, shape.k),
                  ToColumnMajor(shape.y, shape.batch, shape.m, shape.n)} {}

  // Whether the library can do it. The context is current.
  absl::StatusOr<bool> Prepare(bool allow_tf32) {
    const auto too_large = [](const ColumnMajor& matrix) {
      return std::max(matrix.leading, matrix.columns) > std::numeric_limits<int32_t>::max();
    };
    if (batch_ > kMostGemmBatch || std::ranges::any_of(matrices_, too_large)) return false;
    RETURN_IF_ERROR(DescribeOperation(allow_tf32 && dtype_ == DType::kFloat32));
    for (int i = 0; i < 3; ++i) RETURN_IF_ERROR(DescribeMatrix(i));
    ASSIGN_OR_RETURN(unaligned_, Choose(SizeOf(dtype_)));
    ASSIGN_OR_RETURN(aligned_, Choose(kVectorAlignment));
    if (!aligned_) aligned_ = unaligned_;
    return unaligned_.has_value();
  }

  int64_t workspace_bytes() const {
    return static_cast<int64_t>(std::max(aligned_->workspaceSize, unaligned_->workspaceSize));
  }

  absl::Status Run(Stream& stream, absl::Span<const Address> operands, Address scratch) const {
    const Choice& choice = std::ranges::all_of(operands, IsVectorAligned) ? aligned_ : unaligned_;
    const size_t bytes = choice->workspaceSize;
    void* const workspace = bytes == 0 ? nullptr : cuda::ToPointer(WorkspaceIn(scratch));
    void* const y = cuda::ToPointer(operands[2]);
    const float one = 1, zero = 0;  // With a factor of zero, C is not read.
    return handle_->primary->Run([&] {
      return Check(api().cublasLtMatmul(handle_->raw, operation_.get(), &one,
                                        cuda::ToPointer(operands[1]), layouts_[0].get(),
                                        cuda::ToPointer(operands[0]), layouts_[1].get(), &zero, y,
                                        layouts_[2].get(), y, layouts_[2].get(), &choice->algo,
                                        workspace, bytes, cuda::CudaStream::From(stream).handle()));
    });
  }

 private:
  using Choice = std::optional<cublasLtMatmulHeuristicResult_t>;

  const CublasLtApi& api() const { return handle_->api; }
  absl::Status Check(cublasStatus_t status) const { return handle_->Check(status); }

  // `T` is the type that the header gives for the attribute.
  template <typename T>
  absl::Status Set(auto setter, const auto& descriptor, auto attribute,
                   std::type_identity_t<T> value) const {
    return Check(setter(descriptor.get(), attribute, &value, sizeof(value)));
  }

  absl::Status DescribeOperation(bool tf32) {
    cublasLtMatmulDesc_t operation = nullptr;
    RETURN_IF_ERROR(Check(api().cublasLtMatmulDescCreate(
        &operation, tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F, CUDA_R_32F)));
    operation_.reset(operation, api().cublasLtMatmulDescDestroy);
    const auto set = api().cublasLtMatmulDescSetAttribute;
    RETURN_IF_ERROR(
        Set<int32_t>(set, operation_, CUBLASLT_MATMUL_DESC_TRANSA, matrices_[0].operation));
    return Set<int32_t>(set, operation_, CUBLASLT_MATMUL_DESC_TRANSB, matrices_[1].operation);
  }

  absl::Status DescribeMatrix(int i) {
    const ColumnMajor& matrix = matrices_[i];
    cublasLtMatrixLayout_t layout = nullptr;
    RETURN_IF_ERROR(Check(api().cublasLtMatrixLayoutCreate(
        &layout, ToCublasType(dtype_), matrix.rows, matrix.columns, matrix.leading)));
    layouts_[i].reset(layout, api().cublasLtMatrixLayoutDestroy);
    const auto set = api().cublasLtMatrixLayoutSetAttribute;
    RETURN_IF_ERROR(Set<int32_t>(set, layouts_[i], CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, batch_));
    return Set<int64_t>(set, layouts_[i], CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET,
                        matrix.batch_stride);
  }

  // The best algorithm for operands that start at multiples of `alignment`.
  absl::StatusOr<Choice> Choose(int64_t alignment) const {
    cublasLtMatmulPreference_t raw = nullptr;
    RETURN_IF_ERROR(Check(api().cublasLtMatmulPreferenceCreate(&raw)));
    const LtOwner<cublasLtMatmulPreference_t> preference(raw,
                                                         api().cublasLtMatmulPreferenceDestroy);
    const auto set = api().cublasLtMatmulPreferenceSetAttribute;
    RETURN_IF_ERROR(Set<uint64_t>(set, preference, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES,
                                  kMostGemmWorkspace));
    // The other ways to split a sum round its parts to the type of y.
    RETURN_IF_ERROR(Set<uint32_t>(set, preference, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
                                  CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE));
    for (const auto& [attribute, i] : {std::pair(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, 0),
                                       {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, 1},
                                       {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, 2},
                                       {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, 2}}) {
      // It must hold for each column of each matrix in the batch.
      const int64_t step = std::gcd(matrices_[i].leading, matrices_[i].batch_stride);
      RETURN_IF_ERROR(
          Set<uint32_t>(set, preference, attribute, std::gcd(alignment, step * SizeOf(dtype_))));
    }

    cublasLtMatmulHeuristicResult_t best = {};
    int count = 0;
    const cublasStatus_t status = api().cublasLtMatmulAlgoGetHeuristic(
        handle_->raw, operation_.get(), layouts_[0].get(), layouts_[1].get(), layouts_[2].get(),
        layouts_[2].get(), raw, /*requestedAlgoCount=*/1, &best, &count);
    if (status == CUBLAS_STATUS_NOT_SUPPORTED) return std::nullopt;
    RETURN_IF_ERROR(Check(status));
    if (count == 0 || best.state != CUBLAS_STATUS_SUCCESS) return std::nullopt;
    return best;
  }

  const std::shared_ptr<const CublasLtPlanner::Handle> handle_;
  const DType dtype_;
  const int64_t batch_;
  const std::array<ColumnMajor, 3> matrices_;  // The library's A, B and D.
  std::array<LtOwner<cublasLtMatrixLayout_t>, 3> layouts_;
  LtOwner<cublasLtMatmulDesc_t> operation_;
  Choice aligned_, unaligned_;
};

}  // namespace

absl::StatusOr<CublasLtApi> CublasLtApi::Open() {
  ASSIGN_OR_RETURN(SharedLibrary library,
                   cuda::OpenToolkitLibrary(absl::StrCat("libcublasLt.so.", CUBLAS_VER_MAJOR)));
  CublasLtApi table;
  PLAIT_CUBLASLT_FUNCTIONS(PLAIT_CUDA_BIND)
  RETURN_IF_ERROR(library.status());
  return table;
}

absl::StatusOr<std::unique_ptr<CublasLtPlanner>> CublasLtPlanner::Create(const CublasLtApi& api,
                                                                         cuda::CudaContext& context,
                                                                         bool allow_tf32) {
  auto handle = std::make_shared<Handle>(api, context.primary());
  cublasLtHandle_t raw = nullptr;
  RETURN_IF_ERROR(handle->primary->Run([&] { return handle->Check(api.cublasLtCreate(&raw)); }));
  handle->raw = raw;
  return std::make_unique<CublasLtPlanner>(std::move(handle), allow_tf32);
}

Vendor::RoutineOr CublasLtPlanner::Gemm(const GemmShape& shape) const {
  auto product = std::make_shared<LtProduct>(handle_, shape);
  bool possible = false;
  RETURN_IF_ERROR(handle_->primary->Run([&]() -> absl::Status {
    ASSIGN_OR_RETURN(possible, product->Prepare(allow_tf32_));
    return absl::OkStatus();
  }));
  if (!possible) return std::nullopt;
  return Routine{"cublaslt", ScratchForWorkspace(product->workspace_bytes()),
                 std::bind_front(&LtProduct::Run, product)};
}

}  // namespace plait::gpu
