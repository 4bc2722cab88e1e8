// The heavy products, which a vendor's library does better than an emitted kernel. Plait's ops are
// reduced to these plain descriptions in code that every back end shares, so that a back end only
// translates them.

#ifndef PLAIT_OPS_GPU_VENDOR_H_
#define PLAIT_OPS_GPU_VENDOR_H_

#include <array>
#include <cstdint>
#include <functional>
#include <optional>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "device/gpu_context.h"
#include "ops/window.h"
#include "tensor/dtype.h"

namespace plait::gpu {

// Strides count elements. The row stride or the column stride is 1, and the other is at least the
// size of the axis that it steps over. A batch stride may be 0, but not that of a result.
struct MatrixLayout {
  int64_t batch_stride, row_stride, column_stride;
};

// y[batch, m, n] = a[batch, m, k] * b[batch, k, n], summed in float32. No size is 0, and the column
// stride of y is 1.
struct GemmShape {
  DType dtype;  // float32, float16 or bfloat16, for all three.
  int64_t batch, m, n, k;
  MatrixLayout a, b, y;
};

// What is wanted of a convolution. The operands are (x, w), (dy, w) and (x, dy) in turn.
enum class ConvResult : uint8_t { kOutput, kInputGradient, kWeightGradient };

// Dense, with the channels last: x[images, input..., channels], w[filters, kernel..., channels /
// groups] and y[images, output..., filters].
struct ConvShape {
  Shape x() const { return Around(images, &WindowAxis::input, channels); }
  Shape w() const { return Around(filters, &WindowAxis::kernel, channels / groups); }
  Shape y() const { return Around(images, &WindowAxis::output, filters); }
  Shape Around(int64_t first, int64_t WindowAxis::* size, int64_t last) const {
    Shape shape = {first};
    for (const WindowAxis& axis : window) shape.push_back(axis.*size);
    shape.push_back(last);
    return shape;
  }

  int64_t Product(int64_t WindowAxis::* size) const {
    int64_t product = 1;
    for (const WindowAxis& axis : window) product *= axis.*size;
    return product;
  }
  int64_t pixels() const { return images * Product(&WindowAxis::output); }  // Of y.
  int64_t taps() const { return Product(&WindowAxis::kernel); }
  int64_t depth() const { return taps() * (channels / groups); }  // The weights of a filter.
  bool is_depthwise() const { return groups > 1 && groups == channels; }

  DType dtype;
  int64_t images, channels, filters, groups;
  Window window;  // Two or three axes, for a vendor.
  ConvResult result = ConvResult::kOutput;
};

// y = softmax(scale * q * transpose(k) + mask) * v, for each batch and head.
struct AttentionShape {
  // Over [batch, head, row, column], in elements. The last is 1, and only a mask's others may be 0.
  using Layout = std::array<int64_t, 4>;

  DType dtype;
  int64_t batch, heads, queries, keys, depth, value_depth;
  float scale;
  Layout q, k, v, y;
  std::optional<Layout> mask;
};

// A prepared call, under the rules of `Kernel::Run` on a device.
struct Routine {
  const char* library;  // For `inspect`: "cublaslt", "cudnn", "clblast".
  int64_t scratch_bytes = 0;
  // The operands are the inputs in the order of the formula, then the result. They are aligned only
  // to their element size, and the scratch to kBufferAlignment.
  std::function<absl::Status(Stream&, absl::Span<const Address> operands, Address scratch)> run;
};

// Thread-safe, and loads its libraries when it is first asked for a routine. A routine gives the
// same bits every time, and never computes float32 in a narrower type unless the session allows
// TF32.
//
// No routine means that the library has none for this shape, and emitted kernels are used instead.
// This class itself has none for any.
class Vendor {
 public:
  using RoutineOr = absl::StatusOr<std::optional<Routine>>;

  virtual ~Vendor() = default;

  virtual RoutineOr Gemm(const GemmShape& /*shape*/) { return std::nullopt; }
  virtual RoutineOr Convolution(const ConvShape& /*shape*/) { return std::nullopt; }
  virtual RoutineOr Attention(const AttentionShape& /*shape*/) { return std::nullopt; }

  // Whether `Attention` is worth asking for with this dtype. It is cheap.
  virtual bool FusesAttention(DType /*dtype*/) const { return false; }
};

}  // namespace plait::gpu

#endif  // PLAIT_OPS_GPU_VENDOR_H_
