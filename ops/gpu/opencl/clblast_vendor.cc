#include "ops/gpu/opencl/clblast_vendor.h"

#include <algorithm>
#include <bit>
#include <cstdint>
#include <limits>
#include <mutex>
#include <optional>

#include "clblast_c.h"
#include "device/error.h"
#include "device/opencl/opencl_stream.h"
#include "device/shared_library.h"

namespace plait::gpu {
namespace {

using opencl::BufferOf;

struct Clblast {
  decltype(&CLBlastSgemmStridedBatched) batched_gemm;
  decltype(&CLBlastSgemmWithTempBuffer) gemm;
  decltype(&CLBlastSGemmTempBufferSize) temporary_size;
};

// Null if it is not installed.
const Clblast* LoadClblast() {
  static const std::optional<Clblast> loaded = []() -> std::optional<Clblast> {
    absl::StatusOr<SharedLibrary> library = SharedLibrary::Open({"libclblast.so.1"});
    if (!library.ok()) return std::nullopt;
    Clblast api{};
    library->Bind("CLBlastSgemmStridedBatched", api.batched_gemm);
    library->Bind("CLBlastSgemmWithTempBuffer", api.gemm);
    library->Bind("CLBlastSGemmTempBufferSize", api.temporary_size);
    return library->status().ok() ? std::optional(api) : std::nullopt;
  }();
  return loaded.has_value() ? &*loaded : nullptr;
}

// CLBlast's kernels count elements from the start of a buffer in an `int`.
constexpr int64_t kMostElements = std::numeric_limits<int32_t>::max();

// An operand in the terms of a row-major BLAS.
struct BlasMatrix {
  BlasMatrix(const MatrixLayout& layout, int64_t batch, int64_t rows, int64_t columns) {
    const bool by_rows = layout.column_stride == 1 && (rows == 1 || layout.row_stride >= columns);
    transpose = by_rows ? CLBlastTransposeNo : CLBlastTransposeYes;
    // The stride of an axis of size 1 is arbitrary, but is checked all the same.
    leading = by_rows ? (rows == 1 ? columns : layout.row_stride)
                      : (columns == 1 ? rows : layout.column_stride);
    stride = batch == 1 ? 1 : layout.batch_stride;
    extent = (batch - 1) * layout.batch_stride + (rows - 1) * layout.row_stride +
             (columns - 1) * layout.column_stride + 1;
  }

  CLBlastTranspose transpose;
  int64_t leading, stride, extent;
};

// CLBlast multiplies small matrices where they lie, and repacks large ones into a temporary buffer.
// Its batched routine would allocate that buffer itself, so large ones go one by one.
class BlasProduct {
 public:
  BlasProduct(const Clblast& api, opencl::Context& context, const GemmShape& shape)
      : api_(api),
        context_(context),
        batch_(shape.batch),
        m_(shape.m),
        n_(shape.n),
        k_(shape.k),
        a_(shape.a, batch_, m_, k_),
        b_(shape.b, batch_, k_, n_),
        y_(shape.y, batch_, m_, n_) {}

  bool Fits(int64_t a_start, int64_t b_start, int64_t y_start) const {
    return std::max({a_start + a_.extent, b_start + b_.extent, y_start + y_.extent}) <=
           kMostElements;
  }

  // 0 for a small product.
  absl::StatusOr<size_t> TemporaryBytes(cl_command_queue queue) const {
    // An operand that does not start its buffer is always repacked, so this is the most.
    constexpr size_t kOffset = 1;
    size_t bytes = 0;
    RETURN_IF_ERROR(context_.Check(
        api_.temporary_size(CLBlastLayoutRowMajor, a_.transpose, b_.transpose, m_, n_, k_, kOffset,
                            a_.leading, kOffset, b_.leading, kOffset, y_.leading, &queue, &bytes),
        "CLBlastSGemmTempBufferSize"));
    return bytes;
  }

  // `temporary` is null for a small product. With a beta of 0, what y held has no effect.
  absl::Status Run(cl_command_queue queue, absl::Span<const Address> operands,
                   cl_mem temporary) const {
    RETURN_IF_ERROR(context_.Health());
    const auto start = [&](int i) { return operands[i].offset / int64_t{sizeof(float)}; };
    if (!Fits(start(0), start(1), start(2))) {
      return Unsupported(context_.place().ToString(),
                         ": CLBlast cannot reach a matrix that lies over 8 GiB into a buffer");
    }
    cl_mem a = BufferOf(operands[0]), b = BufferOf(operands[1]), y = BufferOf(operands[2]);
    if (temporary == nullptr) {
      return context_.Check(
          api_.batched_gemm(CLBlastLayoutRowMajor, a_.transpose, b_.transpose, m_, n_, k_, 1, a,
                            start(0), a_.leading, a_.stride, b, start(1), b_.leading, b_.stride, 0,
                            y, start(2), y_.leading, y_.stride, batch_, &queue, nullptr),
          "CLBlastSgemmStridedBatched");
    }
    for (int64_t i = 0; i < batch_; ++i) {
      RETURN_IF_ERROR(context_.Check(
          api_.gemm(CLBlastLayoutRowMajor, a_.transpose, b_.transpose, m_, n_, k_, 1, a,
                    start(0) + i * a_.stride, a_.leading, b, start(1) + i * b_.stride, b_.leading,
                    0, y, start(2) + i * y_.stride, y_.leading, &queue, nullptr, temporary),
          "CLBlastSgemmWithTempBuffer"));
    }
    return absl::OkStatus();
  }

 private:
  const Clblast& api_;
  opencl::Context& context_;
  int64_t batch_, m_, n_, k_;
  BlasMatrix a_, b_, y_;
};

// Where large products are repacked, one after another; each is enough to keep the device busy.
//
// A routine's scratch cannot serve. CLBlast takes no offset for its temporary buffer, and PoCL
// crashes if a sub-buffer is released under queued work, and slows with each one that is kept.
struct RepackingSpace {
  std::mutex mutex;
  Buffer buffer;
  std::unique_ptr<Event> vacated;
};

class ClblastVendor final : public Vendor {
 public:
  explicit ClblastVendor(opencl::Context& context) : context_(context) {}

  RoutineOr Gemm(const GemmShape& shape) override {
    const Clblast* api = shape.dtype == DType::kFloat32 ? LoadClblast() : nullptr;
    if (api == nullptr) return std::nullopt;
    const BlasProduct product(*api, context_, shape);
    if (!product.Fits(0, 0, 0)) return std::nullopt;

    const std::scoped_lock lock(mutex_);
    if (stream_ == nullptr) {
      ASSIGN_OR_RETURN(stream_, context_.CreateStream());
    }
    ASSIGN_OR_RETURN(const size_t bytes, product.TemporaryBytes(opencl::QueueOf(*stream_)));
    if (bytes / sizeof(float) > kMostElements) return std::nullopt;
    RETURN_IF_ERROR(CompileOnce(*api, /*large=*/bytes > 0));

    Routine routine{.library = "clblast"};
    if (bytes == 0) {
      routine.run = [product](Stream& stream, absl::Span<const Address> operands, Address) {
        return product.Run(opencl::QueueOf(stream), operands, nullptr);
      };
      return routine;
    }
    ASSIGN_OR_RETURN(const std::shared_ptr<RepackingSpace> space, SpaceFor(bytes));
    routine.run = [product, space](Stream& stream, absl::Span<const Address> operands,
                                   Address) -> absl::Status {
      const std::scoped_lock turn(space->mutex);
      RETURN_IF_ERROR(stream.Wait(*space->vacated));
      absl::Status status =
          product.Run(opencl::QueueOf(stream), operands, BufferOf(space->buffer.at()));
      status.Update(stream.Record(*space->vacated));
      return status;
    };
    return routine;
  }

 private:
  absl::StatusOr<std::shared_ptr<RepackingSpace>> SpaceFor(size_t bytes) {
    std::shared_ptr<RepackingSpace> space = largest_space_.lock();
    if (space != nullptr && space->buffer.size >= bytes) return space;
    space = std::make_shared<RepackingSpace>();
    // Earlier routines keep their smaller spaces, which doubling keeps few.
    ASSIGN_OR_RETURN(space->buffer, context_.Allocate(std::bit_ceil(bytes)));
    ASSIGN_OR_RETURN(space->vacated, context_.CreateEvent());
    largest_space_ = space;
    return space;
  }

  // CLBlast compiles all of a routine's kernels on its first call, whatever the sizes. This makes
  // that call, so that no run has to.
  absl::Status CompileOnce(const Clblast& api, bool large) {
    bool& compiled = large ? compiled_large_ : compiled_small_;
    if (compiled) return absl::OkStatus();
    constexpr MatrixLayout kScalar{1, 1, 1};
    const BlasProduct product(api, context_,
                              {DType::kFloat32, 1, 1, 1, 1, kScalar, kScalar, kScalar});
    ASSIGN_OR_RETURN(const Buffer buffer, context_.Allocate(2 * kBufferAlignment));
    absl::Status queued = product.Run(opencl::QueueOf(*stream_),
                                      {buffer.at(), buffer.at(), buffer.at(kBufferAlignment)},
                                      large ? BufferOf(buffer.at()) : nullptr);
    RETURN_IF_ERROR(stream_->Synchronize());
    compiled = queued.ok();
    return queued;
  }

  opencl::Context& context_;
  std::mutex mutex_;
  std::unique_ptr<Stream> stream_;
  std::weak_ptr<RepackingSpace> largest_space_;
  bool compiled_small_ = false;
  bool compiled_large_ = false;
};

}  // namespace

std::unique_ptr<Vendor> CreateClblastVendor(GpuContext& context) {
  return std::make_unique<ClblastVendor>(dynamic_cast<opencl::Context&>(context));
}

}  // namespace plait::gpu
