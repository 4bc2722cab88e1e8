#include "ops/gpu/cuda/cudnn_graphs.h"

#include <algorithm>
#include <utility>

#include "ops/gpu/cuda/alignment.h"
#include "tensor/shape.h"

namespace plait::gpu {
namespace {

// cuDNN would spend seconds compiling a deeper attention that may not fit the device.
constexpr int64_t kMostFusedDepth = 256;

cudnnDataType_t ToCudnnType(DType dtype) {
  return dtype == DType::kFloat32   ? CUDNN_DATA_FLOAT
         : dtype == DType::kFloat16 ? CUDNN_DATA_HALF
                                    : CUDNN_DATA_BFLOAT16;
}

// How many elements lie from the first to the last.
int64_t ExtentOf(Dims shape, Dims strides) {
  int64_t extent = 1;
  for (size_t i = 0; i < shape.size(); ++i) extent += (shape[i] - 1) * strides[i];
  return extent;
}

// Every operation computes in float32.
class GraphWriter {
 public:
  explicit GraphWriter(Descriptors& descriptors) : descriptors_(descriptors) {}

  CudnnGraph Finish() { return std::move(graph_); }

  // The routine's next operand.
  Descriptor Operand(DType dtype, const Shape& shape, const Strides& strides) {
    graph_.operand_bytes.push_back(ExtentOf(shape, strides) * SizeOf(dtype));
    return Tensor(std::ssize(graph_.operand_bytes), dtype, shape, strides, Home::kDevice);
  }

  // It comes after the operands.
  Descriptor Scale(float value) {
    graph_.scale = value;
    const Shape ones = {1, 1, 1, 1};
    return Tensor(std::ssize(graph_.operand_bytes) + 1, DType::kFloat32, ones, ones, Home::kHost);
  }

  // A value that never reaches memory.
  Descriptor Virtual(const Shape& shape, DType dtype = DType::kFloat32) {
    return Tensor(next_virtual_++, dtype, shape, RowMajorStrides(shape), Home::kNowhere);
  }

  void Add(cudnnBackendDescriptorType_t type, absl::Span<const CudnnField> fields) {
    graph_.operations.push_back(descriptors_.Make(type, fields));
  }

  // Each of these gives back `y`.

  Descriptor MatMul(Descriptor a, Descriptor b, Descriptor y) {
    const Descriptor how = descriptors_.Make(CUDNN_BACKEND_MATMUL_DESCRIPTOR,
                                             {{CUDNN_ATTR_MATMUL_COMP_TYPE, CUDNN_DATA_FLOAT}});
    Add(CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR, {{CUDNN_ATTR_OPERATION_MATMUL_ADESC, a},
                                                    {CUDNN_ATTR_OPERATION_MATMUL_BDESC, b},
                                                    {CUDNN_ATTR_OPERATION_MATMUL_CDESC, y},
                                                    {CUDNN_ATTR_OPERATION_MATMUL_DESC, how}});
    return y;
  }

  Descriptor Pointwise(cudnnPointwiseMode_t mode, absl::Span<const Descriptor> inputs,
                       Descriptor y) {
    const Descriptor how = descriptors_.Make(
        CUDNN_BACKEND_POINTWISE_DESCRIPTOR,
        {{CUDNN_ATTR_POINTWISE_MODE, mode}, {CUDNN_ATTR_POINTWISE_MATH_PREC, CUDNN_DATA_FLOAT}});
    const CudnnField fields[] = {{CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR, how},
                                 {CUDNN_ATTR_OPERATION_POINTWISE_YDESC, y},
                                 {CUDNN_ATTR_OPERATION_POINTWISE_XDESC, inputs.front()},
                                 {CUDNN_ATTR_OPERATION_POINTWISE_BDESC, inputs.back()}};
    Add(CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR, {fields, 2 + inputs.size()});
    return y;
  }

  Descriptor Reduce(cudnnReduceTensorOp_t operation, Descriptor x, Descriptor y) {
    const Descriptor how = descriptors_.Make(CUDNN_BACKEND_REDUCTION_DESCRIPTOR,
                                             {{CUDNN_ATTR_REDUCTION_COMP_TYPE, CUDNN_DATA_FLOAT},
                                              {CUDNN_ATTR_REDUCTION_OPERATOR, operation}});
    Add(CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR, {{CUDNN_ATTR_OPERATION_REDUCTION_DESC, how},
                                                       {CUDNN_ATTR_OPERATION_REDUCTION_XDESC, x},
                                                       {CUDNN_ATTR_OPERATION_REDUCTION_YDESC, y}});
    return y;
  }

 private:
  enum class Home : uint8_t { kDevice, kHost, kNowhere };

  Descriptor Tensor(int64_t number, DType dtype, const Shape& shape, const Strides& strides,
                    Home home) {
    return descriptors_.Make(CUDNN_BACKEND_TENSOR_DESCRIPTOR,
                             {{CUDNN_ATTR_TENSOR_UNIQUE_ID, number},
                              {CUDNN_ATTR_TENSOR_DATA_TYPE, ToCudnnType(dtype)},
                              {CUDNN_ATTR_TENSOR_DIMENSIONS, shape},
                              {CUDNN_ATTR_TENSOR_STRIDES, strides},
                              {CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, kVectorAlignment},
                              {CUDNN_ATTR_TENSOR_IS_VIRTUAL, home == Home::kNowhere},
                              {CUDNN_ATTR_TENSOR_IS_BY_VALUE, home == Home::kHost}});
  }

  Descriptors& descriptors_;
  CudnnGraph graph_;
  int64_t next_virtual_ = 100;
};

// cuDNN lists the channels second, and learns from the strides that they are stored last.
Descriptor ChannelsLastOperand(GraphWriter& writer, DType dtype, Shape stored) {
  Strides strides = RowMajorStrides(stored);
  for (Shape* axes : {&stored, &strides}) {
    std::rotate(axes->begin() + 1, axes->end() - 1, axes->end());
  }
  return writer.Operand(dtype, stored, strides);
}

struct ConvOperation {
  cudnnBackendDescriptorType_t type;
  cudnnBackendAttributeName_t x, w, y, how, alpha, beta;
  int order[3];  // The routine's operands, with x, w and y or their gradients as 0, 1 and 2.
};

// By ConvResult.
constexpr ConvOperation kConvOperations[] = {
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR,
     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X,
     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W,
     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y,
     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC,
     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA,
     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA,
     {0, 1, 2}},
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_BETA,
     {2, 1, 0}},
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_ALPHA,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_BETA,
     {0, 2, 1}},
};

// The fused kernels load whole vectors from each row.
bool HasVectorRows(const AttentionShape& shape) {
  const auto whole = [&](int64_t elements) {
    return elements * SizeOf(shape.dtype) % kVectorAlignment == 0;
  };
  const auto aligned = [&](const AttentionShape::Layout& layout) {
    return whole(layout[0]) && whole(layout[1]) && whole(layout[2]);
  };
  return whole(shape.depth) && whole(shape.value_depth) && aligned(shape.q) && aligned(shape.k) &&
         aligned(shape.v) && aligned(shape.y) &&
         (!shape.mask || (whole(shape.keys) && aligned(*shape.mask)));
}

Strides ToStrides(const AttentionShape::Layout& layout) { return {layout.begin(), layout.end()}; }

// Batches and heads that share a mask are one axis of size 1. Queries always have their full size.
Descriptor MaskOperand(GraphWriter& writer, const AttentionShape& shape, Shape sizes) {
  Strides strides = ToStrides(*shape.mask);
  const int64_t extent = ExtentOf(sizes, strides);
  for (int axis = 0; axis < 3; ++axis) {
    if (axis < 2 && strides[axis] == 0) sizes[axis] = 1;
    if (sizes[axis] == 1) strides[axis] = extent;
  }
  return writer.Operand(shape.dtype, sizes, strides);
}

}  // namespace

std::optional<CudnnGraph> DescribeGraph(Descriptors& descriptors, const ConvShape& shape) {
  const auto each = [&](int64_t WindowAxis::* member) {
    Shape values;
    for (const WindowAxis& axis : shape.window) values.push_back(axis.*member);
    return values;
  };
  GraphWriter writer(descriptors);
  // The number of groups follows from the channels of x and of w.
  const Shape sizes[] = {shape.x(), shape.w(), shape.y()};
  const ConvOperation& operation = kConvOperations[static_cast<int>(shape.result)];
  Descriptor tensors[3];
  for (const int i : operation.order) {
    tensors[i] = ChannelsLastOperand(writer, shape.dtype, sizes[i]);
  }
  const Descriptor how =
      descriptors.Make(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR,
                       {{CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_DATA_FLOAT},
                        {CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_CROSS_CORRELATION},
                        {CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, std::ssize(shape.window)},
                        {CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, each(&WindowAxis::pad_begin)},
                        {CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, each(&WindowAxis::pad_end)},
                        {CUDNN_ATTR_CONVOLUTION_DILATIONS, each(&WindowAxis::dilation)},
                        {CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, each(&WindowAxis::stride)}});
  writer.Add(operation.type, {{operation.x, tensors[0]},
                              {operation.w, tensors[1]},
                              {operation.y, tensors[2]},
                              {operation.how, how},
                              {operation.alpha, 1.0f},
                              {operation.beta, 0.0f}});
  return writer.Finish();
}

// cuDNN picks its fused kernels by the form of the graph, so every step here is as it expects.
std::optional<CudnnGraph> DescribeGraph(Descriptors& descriptors, const AttentionShape& shape) {
  const auto sizes = [&](int64_t rows, int64_t columns) {
    return Shape{shape.batch, shape.heads, rows, columns};
  };
  const Shape scores = sizes(shape.queries, shape.keys);
  const Shape rows = sizes(shape.queries, 1);
  const Shape result = sizes(shape.queries, shape.value_depth);
  if (shape.keys == 1 || std::max(shape.depth, shape.value_depth) > kMostFusedDepth ||
      !(shape.scale > 0) || !HasVectorRows(shape) ||
      ExtentOf(result, shape.y) != NumElements(result)) {
    return std::nullopt;
  }

  GraphWriter g(descriptors);
  // The operands come in the order of the formula, which has the mask before v.
  const Descriptor q =
      g.Operand(shape.dtype, sizes(shape.queries, shape.depth), ToStrides(shape.q));
  const Descriptor k_transposed =
      g.Operand(shape.dtype, sizes(shape.depth, shape.keys), Permute(shape.k, {0, 1, 3, 2}));
  const Descriptor mask = shape.mask ? MaskOperand(g, shape, scores) : Descriptor();
  const Descriptor v =
      g.Operand(shape.dtype, sizes(shape.keys, shape.value_depth), ToStrides(shape.v));
  const Descriptor y = g.Operand(shape.dtype, result, ToStrides(shape.y));
  const Descriptor scale = g.Scale(shape.scale);

  Descriptor s = g.MatMul(q, k_transposed, g.Virtual(scores));
  s = g.Pointwise(CUDNN_POINTWISE_MUL, {s, scale}, g.Virtual(scores));
  if (shape.mask) s = g.Pointwise(CUDNN_POINTWISE_ADD, {s, mask}, g.Virtual(scores));
  const Descriptor most = g.Reduce(CUDNN_REDUCE_TENSOR_MAX, s, g.Virtual(rows));
  s = g.Pointwise(CUDNN_POINTWISE_SUB, {s, most}, g.Virtual(scores));
  s = g.Pointwise(CUDNN_POINTWISE_EXP, {s}, g.Virtual(scores));
  const Descriptor sum = g.Reduce(CUDNN_REDUCE_TENSOR_ADD, s, g.Virtual(rows));
  // Only a gradient would read the logarithm of the sum, but it is part of the form.
  const Descriptor log = g.Pointwise(CUDNN_POINTWISE_LOG, {sum}, g.Virtual(rows));
  g.Pointwise(CUDNN_POINTWISE_ADD, {most, log}, g.Virtual(rows));
  s = g.Pointwise(CUDNN_POINTWISE_DIV, {s, sum}, g.Virtual(scores, shape.dtype));
  g.MatMul(s, v, y);
  return g.Finish();
}

}  // namespace plait::gpu
