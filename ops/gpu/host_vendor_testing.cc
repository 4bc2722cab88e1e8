#include "ops/gpu/host_vendor_testing.h"

#include <optional>
#include <utility>
#include <vector>

#include "device/error.h"
#include "ops/channels_last.h"
#include "ops/reference/evaluate.h"
#include "ops/window_gradient.h"

namespace plait::gpu {
namespace {

// How to see one operand as an input or the output of an op.
struct DeviceView {
  Shape shape;
  Strides strides;
};

// Returns the view over a host copy of all the bytes that it spans.
absl::StatusOr<Tensor> FetchView(Stream& stream, Address from, DType dtype,
                                 const DeviceView& view) {
  int64_t span = 1;
  for (size_t i = 0; i < view.shape.size(); ++i) span += (view.shape[i] - 1) * view.strides[i];
  ASSIGN_OR_RETURN(const Tensor bytes, Tensor::Allocate({dtype, {span}}));
  RETURN_IF_ERROR(stream.Copy(bytes.buffer().at(), from, bytes.bytes()));
  RETURN_IF_ERROR(stream.Synchronize());
  return Tensor({dtype, view.shape}, view.strides, bytes.buffer(), 0);
}

// Operand `i` of the routine is input `order[i]` of the op.
Routine ByReference(const char* op, Attributes attrs, DType dtype, std::vector<DeviceView> views,
                    std::vector<int> order = {0, 1}) {
  constexpr int64_t kScratchBytes = 100;
  const auto run = [=](Stream& stream, absl::Span<const Address> operands,
                       Address scratch) -> absl::Status {
    if (operands.size() != views.size()) return Invalid("wrong number of operands");
    if (scratch.offset % kBufferAlignment != 0) return Invalid("misaligned scratch");
    ASSIGN_OR_RETURN(const Tensor scribble, Tensor::Zeros({DType::kUint8, {kScratchBytes}}));
    RETURN_IF_ERROR(stream.Copy(scratch, scribble.buffer().at(), kScratchBytes));
    std::vector<std::optional<Tensor>> inputs(order.size());
    for (size_t i = 0; i < order.size(); ++i) {
      ASSIGN_OR_RETURN(const Tensor input, FetchView(stream, operands[i], dtype, views[i]));
      ASSIGN_OR_RETURN(inputs[order[i]], input.Clone());
    }
    ASSIGN_OR_RETURN(const auto results, reference::Evaluate(*FindOp(op), inputs, attrs));
    ASSIGN_OR_RETURN(const Tensor y, FetchView(stream, operands.back(), dtype, views.back()));
    y.CopyFrom(results[0]);
    RETURN_IF_ERROR(stream.Copy(operands.back(), y.buffer().at(), y.buffer().size));
    return stream.Synchronize();
  };
  return {"host", kScratchBytes, run};
}

absl::StatusOr<DeviceView> MatrixView(int64_t batch, int64_t rows, int64_t columns,
                                      MatrixLayout m) {
  if (!(m.column_stride == 1 && m.row_stride >= columns) &&
      !(m.row_stride == 1 && m.column_stride >= rows)) {
    return Invalid("a matrix is neither row-major nor column-major");
  }
  return DeviceView{{batch, rows, columns}, {m.batch_stride, m.row_stride, m.column_stride}};
}

DeviceView ChannelsFirstView(const Shape& stored) {
  const Shape order = ToChannelsFirst(static_cast<int>(stored.size()));
  return {Permute(stored, order), Permute(RowMajorStrides(stored), order)};
}

Routine ConvolutionGradient(const ConvShape& s) {
  const auto dense = [](const Shape& shape) { return DeviceView{shape, RowMajorStrides(shape)}; };
  const DeviceView x = dense(s.x()), w = dense(s.w()), y = dense(s.y());
  const Attributes attrs = AttributesOf(s.window).With({{"group", s.groups}});
  return s.result == ConvResult::kInputGradient
             ? ByReference("plait.ConvInputGradient", attrs, s.dtype, {y, w, x})
             : ByReference("plait.ConvWeightGradient", attrs, s.dtype, {x, y, w});
}

class HostVendor final : public DecliningVendor {
 public:
  RoutineOr Gemm(const GemmShape& s) override {
    if (s.y.column_stride != 1 || s.y.batch_stride == 0) return Invalid("bad layout for a result");
    ASSIGN_OR_RETURN(const DeviceView a, MatrixView(s.batch, s.m, s.k, s.a));
    ASSIGN_OR_RETURN(const DeviceView b, MatrixView(s.batch, s.k, s.n, s.b));
    ASSIGN_OR_RETURN(const DeviceView y, MatrixView(s.batch, s.m, s.n, s.y));
    return ByReference("MatMul", {}, s.dtype, {a, b, y});
  }

  RoutineOr Convolution(const ConvShape& s) override {
    if (s.window.size() < 2 || s.window.size() > 3) return Invalid("bad number of axes");
    if (s.result != ConvResult::kOutput) return ConvolutionGradient(s);
    return ByReference(
        "Conv", ConvAttributes(s.window, s.groups), s.dtype,
        {ChannelsFirstView(s.x()), ChannelsFirstView(s.w()), ChannelsFirstView(s.y())});
  }

  RoutineOr Attention(const AttentionShape& s) override {
    const auto view = [&](int64_t rows, int64_t columns, const AttentionShape::Layout& layout) {
      return DeviceView{{s.batch, s.heads, rows, columns}, {layout.begin(), layout.end()}};
    };
    std::vector<DeviceView> views = {view(s.queries, s.depth, s.q), view(s.keys, s.depth, s.k),
                                     view(s.keys, s.value_depth, s.v),
                                     view(s.queries, s.value_depth, s.y)};
    if (s.mask) views.insert(views.begin() + 2, view(s.queries, s.keys, *s.mask));
    return ByReference("plait.Attention", {{"scale", s.scale}}, s.dtype, std::move(views),
                       s.mask ? std::vector{0, 1, 3, 2} : std::vector{0, 1, 2});
  }
};

}  // namespace

std::unique_ptr<Vendor> CreateHostVendor() { return std::make_unique<HostVendor>(); }

}  // namespace plait::gpu
