#include "formats/onnx_tensor.h"

#include <memory>
#include <vector>

#include "absl/strings/numbers.h"
#include "device/error.h"
#include "formats/elements.h"
#include "onnx/onnx_pb.h"
#include "tensor/sparse.h"

namespace plait {
namespace {

absl::StatusOr<Tensor> ReadTypedFields(const onnx::TensorProto& proto, const TensorType& type) {
  const auto from_ints = [&](DType dtype, const auto& field) {
    return TensorFromInts({dtype, type.shape}, std::vector<int64_t>(field.begin(), field.end()));
  };
  if (IsNarrow(type.dtype)) {
    // Each number is one byte of what the raw data would be.
    const std::string bytes(proto.int32_data().begin(), proto.int32_data().end());
    return TensorFromPackedBytes(type, {bytes});
  }
  switch (type.dtype) {
    case DType::kString:
      return TensorFromStrings(type.shape, proto.string_data());
    case DType::kFloat32:
    case DType::kComplex64:
      return TensorFromArray<float>(type, proto.float_data());
    case DType::kFloat64:
    case DType::kComplex128:
      return TensorFromArray<double>(type, proto.double_data());
    case DType::kInt64:
      return TensorFromArray<int64_t>(type, proto.int64_data());
    case DType::kUint64:
      return TensorFromArray<uint64_t>(type, proto.uint64_data());
    case DType::kUint32:
      return from_ints(type.dtype, proto.uint64_data());
    case DType::kFloat16:
    case DType::kBFloat16: {
      RETURN_IF_ERROR(CheckElementCount(type, proto.int32_data_size()));
      ASSIGN_OR_RETURN(const Tensor bits, from_ints(DType::kUint16, proto.int32_data()));
      return Tensor(type, bits.strides(), bits.buffer(), bits.offset());
    }
    default:
      return from_ints(type.dtype, proto.int32_data());
  }
}

}  // namespace

absl::StatusOr<DType> DTypeFromOnnx(int number) {
  if (const std::optional<DType> dtype = DTypeFromNumber(number)) return *dtype;
  if (number <= 0) return Invalid("it has no dtype");
  const std::string& name = onnx::TensorProto::DataType_Name(number);
  return Unsupported("dtype ", name.empty() ? absl::StrCat(number) : name, " is not supported");
}

absl::StatusOr<Tensor> OnnxTensorReader::Read(onnx::TensorProto& proto) {
  ASSIGN_OR_RETURN(const DType dtype, DTypeFromOnnx(proto.data_type()));
  const TensorType type{dtype, Shape(proto.dims().begin(), proto.dims().end())};
  RETURN_IF_ERROR(type.Validate());
  if (proto.has_segment()) return Unsupported("tensors in segments are not supported");
  if (proto.data_location() == onnx::TensorProto::EXTERNAL) return ReadExternal(proto, type);
  if (const auto apart = raw_.extract(&proto); apart && !apart.mapped().view.empty()) {
    // A copy, since exporters write a model over the old one, in place.
    absl::StatusOr<Tensor> copy = TensorFromPackedBytes(type, {apart.mapped().view});
    apart.mapped().Evict();
    return copy;
  }
  if (proto.raw_data().empty()) return ReadTypedFields(proto, type);
  const std::shared_ptr<const std::string> raw(proto.release_raw_data());
  return TensorFromPackedBytes(type, {*raw, raw});
}

absl::StatusOr<Tensor> OnnxTensorReader::Read(onnx::SparseTensorProto& proto) {
  // One with no values may leave out its indices.
  SparseArrays arrays = {.indices = Tensor::Vector<int64_t>({})};
  ASSIGN_OR_RETURN(arrays.values, Read(*proto.mutable_values()), Within("values", _));
  if (proto.has_indices()) {
    ASSIGN_OR_RETURN(arrays.indices, Read(*proto.mutable_indices()), Within("indices", _));
  }
  return SparseFromArrays(Shape(proto.dims().begin(), proto.dims().end()), arrays);
}

absl::StatusOr<Tensor> OnnxTensorReader::ReadExternal(const onnx::TensorProto& proto,
                                                      const TensorType& type) {
  std::string location;
  uint64_t offset = 0;
  uint64_t length = PackedSizeOf(type);
  for (const onnx::StringStringEntryProto& entry : proto.external_data()) {
    if (entry.key() == "location") location = entry.value();
    uint64_t* number = entry.key() == "offset"   ? &offset
                       : entry.key() == "length" ? &length
                                                 : nullptr;
    if (number != nullptr && !absl::SimpleAtoi(entry.value(), number)) {
      return Invalid("the ", entry.key(), " of its external data is \"", entry.value(), "\"");
    }
  }
  // The file may then be empty, which `MapFile` refuses.
  if (type.bytes() == 0) return Tensor::Allocate(type);

  const std::string context = absl::StrCat("external data \"", location, "\"");
  Bytes& file = files_[location];
  if (file.owner == nullptr) {
    ASSIGN_OR_RETURN(file, MapFileWithin(folder_, location), Within(context, _));
  }
  if (offset > file.view.size() || length > file.view.size() - offset) {
    return Invalid(context, ": truncated: ", length, " bytes are needed at offset ", offset,
                   ", but the file has ", file.view.size());
  }
  return TensorFromPackedBytes(type, file.Sub(offset, length));
}

}  // namespace plait
