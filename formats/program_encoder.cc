#include <algorithm>
#include <cmath>
#include <limits>
#include <set>

#include "absl/crc/crc32c.h"
#include "absl/functional/overload.h"
#include "absl/strings/ascii.h"
#include "absl/strings/strip.h"
#include "device/error.h"
#include "formats/elements.h"
#include "formats/program_codec.h"
#include "formats/safetensors.h"
#include "google/protobuf/text_format.h"
#include "proto/program.pb.h"
#include "tensor/complex.h"
#include "tensor/narrow.h"
#include "tensor/sparse.h"

namespace plait {
namespace {

constexpr int64_t kMaxInlineBytes = 1024;
constexpr std::string_view kWeightsExtension = ".safetensors";

template <typename Field, typename Values>
void Assign(Field* field, const Values& values) {
  field->Add(values.begin(), values.end());
}

// The elements, or their parts, of a tensor of any type but strings.
std::vector<double> NumbersOf(const Tensor& tensor) {
  if (!IsNarrow(tensor.dtype())) return PartsOf(tensor).ToDoubles();
  std::vector<double> numbers;
  for (uint8_t element : BytesOf(tensor)) numbers.push_back(FromNarrow(tensor.dtype(), element));
  return numbers;
}

void EncodeInline(const Tensor& tensor, proto::Tensor& message) {
  const DType dtype = tensor.dtype();
  if (dtype == DType::kString) {
    for (std::string_view text : tensor.span<const std::string_view>()) message.add_strings(text);
  } else if (dtype == DType::kUint64) {
    Assign(message.mutable_uints(), tensor.span<const uint64_t>());
  } else if (IsPlain(dtype) && !IsFloat(dtype)) {
    Assign(message.mutable_ints(), tensor.ToInts());
  } else if (const std::vector<double> values = NumbersOf(tensor);
             std::ranges::any_of(values, [](double value) { return std::isnan(value); })) {
    message.set_raw(BytesOf(tensor));  // As a number, a NaN would lose its sign and payload.
  } else if (IsNarrowInteger(dtype)) {
    for (double value : values) message.add_ints(static_cast<int64_t>(value));
  } else if (PartOf(dtype) == DType::kFloat64) {
    Assign(message.mutable_doubles(), values);
  } else {
    for (double value : values) message.add_floats(static_cast<float>(value));
  }
}

// What stands for `tensor` in the weights file.
Tensor AsWeight(const Tensor& tensor) {
  if (SafetensorsHolds(tensor.type())) return tensor;
  const Bytes bytes = PackedBytesOf(tensor);
  return Tensor::Wrap({DType::kUint8, {std::ssize(bytes.view)}}, bytes.view.data(),
                      bytes.owner ? bytes.owner : tensor.buffer().owner);
}

std::string WeightsName(std::string_view stem, absl::Span<const NamedTensor> weights) {
  absl::crc32c_t checksum{0};
  for (const auto& [name, value] : weights) {
    checksum = absl::ExtendCrc32c(checksum, name + value.type().ToString());
    checksum = absl::ExtendCrc32c(checksum, BytesOf(value));
  }
  return absl::StrCat(stem, ".", absl::Hex(static_cast<uint32_t>(checksum), absl::kZeroPad8),
                      kWeightsExtension);
}

class Encoder {
 public:
  // Appends the large tensors to `weights`.
  explicit Encoder(std::vector<NamedTensor>& weights) : weights_(weights) {}

  absl::Status Encode(const Program& program, proto::Program& message) {
    message.set_opset(program.opset);
    for (const auto& [name, value] : program.constants) {
      proto::Tensor& constant = *message.add_constants();
      constant.set_name(name);
      EncodeTensor(value, constant);
    }
    for (const auto& [name, type, initial] : program.state) {
      proto::Tensor& variable = *message.add_state();
      variable.set_name(name);
      if (type.dtype == DType::kSparse) return Unsupported("state \"", name, "\" is sparse");
      if (!initial) {
        EncodeType(type.dtype, type.shape, variable);
      } else if (initial->type() == type) {
        EncodeTensor(*initial, variable);
      } else {
        return Invalid("state \"", name, "\" is ", type.ToString(), ", but its value is ",
                       initial->type().ToString());
      }
    }
    for (const Block& block : program.blocks) {
      const bool nested = message.blocks_size() > 0 && block.name.empty();
      RETURN_IF_ERROR(EncodeBlock(block, nested, *message.add_blocks()));
    }
    message.set_version(version_);
    return status_;
  }

 private:
  void NeedsVersion(int version, bool needed = true) {
    if (needed) version_ = std::max(version_, version);
  }

  template <typename Message>
  void EncodeType(DType dtype, Dims shape, Message& message) {
    NeedsVersion(2, !IsPlain(dtype));
    message.set_dtype(static_cast<proto::DType>(dtype));
    Assign(message.mutable_shape(), shape);
  }

  // The tensor's own name, unless it is taken or a safetensors header might not hold it.
  std::string ChooseKey(const std::string& name) {
    const bool plain = !name.empty() && std::ranges::all_of(name, absl::ascii_isprint);
    std::string key = plain ? name : absl::StrCat("tensor", weights_.size());
    while (!keys_.insert(key).second) absl::StrAppend(&key, ".", weights_.size());
    return key;
  }

  absl::Status EncodeSparse(const SparseTensor& sparse, proto::Tensor& message) {
    NeedsVersion(3);
    EncodeType(sparse.values.dtype(), sparse.shape, message);
    ASSIGN_OR_RETURN(const SparseArrays arrays, ArraysOf(sparse));
    const auto encode = [&](const Tensor& part, std::string_view role, proto::Tensor& field) {
      field.set_name(absl::StrCat(message.name(), ".", role));  // Which gives it its key.
      EncodeTensor(part, field);
      field.clear_name();
    };
    proto::SparseEntries& entries = *message.mutable_sparse();
    encode(arrays.values, "values", *entries.mutable_values());
    encode(arrays.indices, "indices", *entries.mutable_indices());
    if (arrays.indptr) encode(*arrays.indptr, "indptr", *entries.mutable_indptr());
    return absl::OkStatus();
  }

  void EncodeTensor(const Tensor& tensor, proto::Tensor& message) {
    if (IsSparse(tensor)) return status_.Update(EncodeSparse(AsSparse(tensor), message));
    EncodeType(tensor.dtype(), tensor.shape(), message);
    if (tensor.bytes() <= kMaxInlineBytes || tensor.dtype() == DType::kString) {
      EncodeInline(tensor, message);
    } else {
      message.set_key(ChooseKey(message.name()));
      weights_.push_back({message.key(), AsWeight(tensor)});
    }
  }

  void EncodeValue(const AttrValue& value, proto::AttributeValue& message) {
    const auto list = [&](auto* field, const auto& values, proto::AttributeValue::ListKind kind) {
      Assign(field, values);
      if (values.empty()) message.set_empty(kind);
    };
    std::visit(
        absl::Overload{[&](int64_t number) { message.set_i(number); },
                       [&](float number) { message.set_f(number); },
                       [&](const std::string& text) { message.set_s(text); },
                       [&](const Tensor& tensor) { EncodeTensor(tensor, *message.mutable_t()); },
                       [&](const Ints& all) {
                         list(message.mutable_ints(), all, proto::AttributeValue::INTS);
                       },
                       [&](const Floats& all) {
                         list(message.mutable_floats(), all, proto::AttributeValue::FLOATS);
                       },
                       [&](const Strings& all) {
                         list(message.mutable_strings(), all, proto::AttributeValue::STRINGS);
                       }},
        value);
  }

  absl::Status EncodeOp(const Op& op, proto::Op& message) {
    message.set_type(op.type);
    NeedsVersion(3, op.type.starts_with("plait.Sparse"));
    if (!op.name.empty()) message.set_name(op.name);
    if (!op.device.empty()) message.set_device(op.device);
    if (!op.location.empty()) message.set_location(op.location);
    Assign(message.mutable_inputs(), op.inputs);
    Assign(message.mutable_outputs(), op.outputs);
    Assign(message.mutable_after(), op.after);
    for (const auto& [name, value] : op.attrs.all()) {
      if (std::string_view lost = name; absl::ConsumePrefix(&lost, kUnimportedPrefix)) {
        return Unsupported("saving would lose ", lost);
      }
      proto::Attribute& attribute = *message.add_attrs();
      attribute.set_key(name);
      EncodeValue(value, *attribute.mutable_value());
    }
    return absl::OkStatus();
  }

  void EncodeInput(const Input& input, bool nested, proto::Input& message) {
    message.set_name(input.name);
    if (input.sequence) message.set_sequence(true);
    if (input.optional) message.set_optional(true);
    if (input.sparse) message.set_sparse(true);
    const bool untyped = nested && input.dtype == Input().dtype && !input.shape;
    NeedsVersion(2, untyped || input.sequence || input.optional);
    NeedsVersion(3, input.sparse);
    if (untyped) return;
    EncodeType(input.dtype, input.shape ? Dims(*input.shape) : Dims(), message);
    if (!input.shape) message.set_any_rank(true);
  }

  absl::Status EncodeBlock(const Block& block, bool nested, proto::Block& message) {
    if (!block.name.empty()) message.set_name(block.name);
    for (const Input& input : block.inputs) EncodeInput(input, nested, *message.add_inputs());
    for (int index = 0; index < std::ssize(block.ops); ++index) {
      const absl::Status status = EncodeOp(block.ops[index], *message.add_ops());
      if (!status.ok()) return Within(Describe(block.ops[index], index), status);
    }
    Assign(message.mutable_outputs(), block.outputs);
    return absl::OkStatus();
  }

  std::vector<NamedTensor>& weights_;
  std::set<std::string> keys_ = {"__metadata__"};  // Which safetensors reserves.
  int version_ = 1;
  absl::Status status_;  // Of the memory for a sparse tensor's coordinates.
};

bool Serialize(const proto::Program& message, Encoding encoding, std::string& contents) {
  constexpr size_t kMaxBytes = std::numeric_limits<int>::max();
  if (message.ByteSizeLong() > kMaxBytes) return false;
  if (encoding == Encoding::kBinary) return message.SerializeToString(&contents);
  google::protobuf::TextFormat::Printer printer;
  printer.SetPrintMessageFieldsInIndexOrder(true);
  printer.SetUseShortRepeatedPrimitives(true);
  return printer.PrintToString(message, &contents) && contents.size() <= kMaxBytes;
}

}  // namespace

absl::StatusOr<EncodedProgram> EncodeProgram(const Program& program, Encoding encoding,
                                             std::string_view stem) {
  EncodedProgram encoded;
  proto::Program message;
  RETURN_IF_ERROR(Encoder(encoded.weights).Encode(program, message));
  if (!encoded.weights.empty()) {
    encoded.weights_name = WeightsName(stem, encoded.weights);
    message.set_weights(encoded.weights_name);
  }
  if (!Serialize(message, encoding, encoded.contents)) {
    return Invalid("even without its weights, the program is over the limit of 2 GiB");
  }
  return encoded;
}

bool IsWeightsNameFor(std::string_view stem, std::string_view name) {
  return absl::ConsumePrefix(&name, stem) && absl::ConsumePrefix(&name, ".") &&
         absl::ConsumeSuffix(&name, kWeightsExtension) && name.size() == 8 &&
         std::ranges::all_of(name, absl::ascii_isxdigit);
}

}  // namespace plait
