#include <algorithm>
#include <array>
#include <utility>

#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "device/error.h"
#include "formats/elements.h"
#include "formats/mapped_file.h"
#include "formats/program_codec.h"
#include "formats/safetensors.h"
#include "google/protobuf/io/tokenizer.h"
#include "google/protobuf/text_format.h"
#include "proto/program.pb.h"
#include "tensor/complex.h"
#include "tensor/narrow.h"
#include "tensor/sparse.h"

namespace plait {
namespace {

constexpr int kMaxNesting = 100;

struct FirstError : google::protobuf::io::ErrorCollector {
  void RecordError(int line, int column, std::string_view message) override {
    status.Update(Invalid("line ", line + 1, ", column ", column + 1, ": ", message));
  }

  absl::Status status;
};

absl::Status NotAProgram(std::string_view contents) {
  return Invalid(NotInFormat("a Plait program", contents).message(),
                 " (the name of an ONNX model must end in .onnx)");
}

absl::Status Parse(std::string_view contents, Encoding encoding, bool skip_unknown_text,
                   google::protobuf::Message& message) {
  if (encoding == Encoding::kBinary) {
    return message.ParseFromString(contents) ? absl::OkStatus() : NotAProgram(contents);
  }
  FirstError error;
  google::protobuf::TextFormat::Parser parser;
  parser.RecordErrorsTo(&error);
  parser.SetRecursionLimit(kMaxNesting);
  parser.AllowUnknownField(skip_unknown_text);
  constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";
  std::string_view text = absl::StripPrefix(contents, kByteOrderMark);
  std::string with_line_feeds;  // Only a line feed ends a comment.
  if (text.find('\n') == text.npos)
    text = with_line_feeds = absl::StrReplaceAll(text, {{"\r", "\n"}});
  if (parser.ParseFromString(text, &message)) return absl::OkStatus();
  const bool foreign = error.status.ok() || !RecognizeFormat(contents).empty();
  return foreign ? NotInFormat("a Plait program", contents) : error.status;
}

// As much of it as comes before any error.
proto::Preamble ParsePreamble(std::string_view contents, Encoding encoding) {
  proto::Preamble preamble;
  Parse(contents, encoding, /*skip_unknown_text=*/true, preamble).IgnoreError();
  return preamble;
}

absl::Status RefuseNewer(int version) {
  if (version <= kFormatVersion) return absl::OkStatus();
  return Unsupported("format version ", version,
                     " is newer than this release of Plait, which reads ", "up to version ",
                     kFormatVersion);
}

// The binary parser sets aside the fields and enumerators that it does not know.
absl::Status RefuseUnknown(const google::protobuf::UnknownFieldSet& fields) {
  if (fields.empty()) return absl::OkStatus();
  return Invalid("field ", fields.field(0).number(), " or its value is not in format version ",
                 kFormatVersion);
}

// A message with a dtype and a shape.
template <typename Message>
absl::StatusOr<TensorType> DecodeType(const Message& message) {
  RETURN_IF_ERROR(RefuseUnknown(message.unknown_fields()));
  const std::optional<DType> dtype = DTypeFromNumber(message.dtype());
  if (!dtype) return Invalid("it has no dtype");
  return TensorType{*dtype, Shape(message.shape().begin(), message.shape().end())};
}

absl::StatusOr<Input> DecodeInput(const proto::Input& message, bool nested) {
  RETURN_IF_ERROR(RefuseUnknown(message.unknown_fields()));
  Input input{.name = message.name(),
              .sequence = message.sequence(),
              .optional = message.optional(),
              .sparse = message.sparse()};
  if (nested && !message.has_dtype()) return input;
  ASSIGN_OR_RETURN(TensorType type, DecodeType(message));
  if (std::ranges::any_of(type.shape, [](int64_t size) { return size < kAnySize; })) {
    return Invalid("its shape is ", ToString(type.shape), ", but only -1 stands for any size");
  }
  if (message.any_rank() && !type.shape.empty()) return Invalid("it has both a shape and any_rank");
  input.dtype = type.dtype;
  if (!message.any_rank()) input.shape = std::move(type.shape);
  return input;
}

int CountValueFields(const proto::Tensor& message) {
  return std::ranges::count(
      std::array{!message.floats().empty(), !message.doubles().empty(), !message.ints().empty(),
                 !message.uints().empty(), !message.strings().empty(), message.has_raw(),
                 message.has_key(), message.has_sparse()},
      true);
}

int CountValueFields(const proto::AttributeValue& message) {
  return std::ranges::count(
      std::array{message.has_i(), message.has_f(), message.has_s(), message.has_t(),
                 !message.ints().empty(), !message.floats().empty(), !message.strings().empty(),
                 message.has_empty()},
      true);
}

std::string Context(std::string_view kind, std::string_view name) {
  return absl::StrCat(kind, " \"", name, "\"");
}

class Decoder {
 public:
  absl::StatusOr<Program> Decode(const proto::Program& message, const std::filesystem::path& folder,
                                 Bytes file) {
    RETURN_IF_ERROR(RefuseUnknown(message.unknown_fields()));
    if (!message.has_opset()) return Invalid("it states no opset: add one, such as `opset: 21`");
    if (!message.weights().empty()) {
      weights_context_ = Context("weights file", message.weights());
      if (file.view.empty()) {
        ASSIGN_OR_RETURN(file, MapFileWithin(folder, message.weights()),
                         Within(weights_context_, _));
      }
      ASSIGN_OR_RETURN(weights_, ParseSafetensors(file), Within(weights_context_, _));
    }

    Program program{.opset = message.opset()};
    for (const proto::Tensor& constant : message.constants()) {
      ASSIGN_OR_RETURN(Tensor value, DecodeTensor(constant),
                       Within(Context("constant", constant.name()), _));
      program.constants.push_back({constant.name(), std::move(value)});
    }
    for (const proto::Tensor& variable : message.state()) {
      ASSIGN_OR_RETURN(program.state.emplace_back(), DecodeState(variable),
                       Within(Context("state", variable.name()), _));
    }
    for (const proto::Block& block : message.blocks()) {
      const bool nested = !program.blocks.empty() && block.name().empty();
      ASSIGN_OR_RETURN(program.blocks.emplace_back(), DecodeBlock(block, nested),
                       Within(block.name().empty() ? "" : Context("entry", block.name()), _));
    }
    return program;
  }

 private:
  absl::StatusOr<Tensor> FindWeight(const std::string& key, const TensorType& type) const {
    if (weights_context_.empty()) return Invalid("it has a key, but the program names no weights");
    const auto found = std::ranges::lower_bound(weights_, key, {}, &NamedTensor::name);
    if (found == weights_.end() || found->name != key) {
      return Invalid(weights_context_, " has no tensor \"", key, "\"");
    }
    if (found->value.type() == type) return found->value;
    RETURN_IF_ERROR(type.Validate());
    if (const Tensor& bytes = found->value;
        bytes.dtype() == DType::kUint8 && !SafetensorsHolds(type)) {
      return TensorFromPackedBytes(type, {BytesOf(bytes), bytes.buffer().owner});
    }
    return Invalid("it is ", type.ToString(), ", but \"", key, "\" in ", weights_context_, " is ",
                   found->value.type().ToString());
  }

  absl::StatusOr<Tensor> DecodeSparse(const proto::SparseEntries& message,
                                      const TensorType& type) const {
    RETURN_IF_ERROR(RefuseUnknown(message.unknown_fields()));
    SparseArrays arrays;
    ASSIGN_OR_RETURN(arrays.values, DecodeTensor(message.values()), Within("values", _));
    ASSIGN_OR_RETURN(arrays.indices, DecodeTensor(message.indices()), Within("indices", _));
    if (message.has_indptr()) {
      ASSIGN_OR_RETURN(arrays.indptr, DecodeTensor(message.indptr()), Within("indptr", _));
    }
    if (arrays.values.dtype() == type.dtype) return SparseFromArrays(type.shape, arrays);
    return Invalid("it is ", Name(type.dtype), ", but its values are ",
                   Name(arrays.values.dtype()));
  }

  absl::StatusOr<Tensor> DecodeTensor(const proto::Tensor& message) const {
    ASSIGN_OR_RETURN(const TensorType type, DecodeType(message));
    const int fields = CountValueFields(message);
    if (fields > 1) return Invalid("its values are in more than one field");
    if (message.has_sparse()) return DecodeSparse(message.sparse(), type);
    if (message.has_key()) return FindWeight(message.key(), type);
    if (message.has_raw()) return TensorFromPackedBytes(type, {message.raw()});
    if (type.dtype == DType::kUint64 && !message.uints().empty()) {
      return TensorFromArray<uint64_t>(type, message.uints());
    }
    const auto misplaced = [&](std::string_view field) {
      return Invalid("the values of ", proto::DType_Name(message.dtype()), " go in `", field, "`");
    };
    if (type.dtype == DType::kString) {
      if (fields > 0 && message.strings().empty()) return misplaced("strings");
      return TensorFromStrings(type.shape, message.strings());
    }
    if (PartOf(type.dtype) == DType::kFloat64) {
      if (fields > 0 && message.doubles().empty()) return misplaced("doubles");
      return TensorFromArray<double>(type, message.doubles());
    }
    if (IsFloat(PartOf(type.dtype)) || IsNarrowFloat(type.dtype)) {
      if (fields > 0 && message.floats().empty()) return misplaced("floats");
      if (IsComplex(type.dtype)) return TensorFromArray<float>(type, message.floats());
      return TensorFromFloats(type, message.floats());
    }
    if (fields > 0 && message.ints().empty()) return misplaced("ints");
    return TensorFromInts(type, message.ints());
  }

  absl::StatusOr<StateVariable> DecodeState(const proto::Tensor& message) const {
    if (message.has_sparse())
      return Unsupported("state cannot be sparse, though its values can be state");
    StateVariable variable{.name = message.name()};
    ASSIGN_OR_RETURN(variable.type, DecodeType(message));
    RETURN_IF_ERROR(variable.type.Validate());
    if (CountValueFields(message) > 0) {
      ASSIGN_OR_RETURN(variable.initial, DecodeTensor(message));
    }
    return variable;
  }

  absl::StatusOr<AttrValue> DecodeValue(const proto::Attribute& attribute) const {
    const proto::AttributeValue& value = attribute.value();
    RETURN_IF_ERROR(RefuseUnknown(attribute.unknown_fields()));
    RETURN_IF_ERROR(RefuseUnknown(value.unknown_fields()));
    if (!attribute.has_value()) return Invalid("it has no value");
    if (CountValueFields(value) > 1) return Invalid("it has values of more than one kind");
    if (value.has_i()) return value.i();
    if (value.has_f()) return value.f();
    if (value.has_s()) return value.s();
    if (value.has_t()) return DecodeTensor(value.t());
    if (!value.floats().empty() || value.empty() == proto::AttributeValue::FLOATS) {
      return Floats(value.floats().begin(), value.floats().end());
    }
    if (!value.strings().empty() || value.empty() == proto::AttributeValue::STRINGS) {
      return Strings(value.strings().begin(), value.strings().end());
    }
    return Ints(value.ints().begin(), value.ints().end());
  }

  absl::StatusOr<Attributes> DecodeAttributes(const proto::Op& message) const {
    RETURN_IF_ERROR(RefuseUnknown(message.unknown_fields()));
    std::vector<Attribute> list;
    for (const proto::Attribute& attribute : message.attrs()) {
      ASSIGN_OR_RETURN(AttrValue value, DecodeValue(attribute),
                       Within(Context("attribute", attribute.key()), _));
      list.push_back({attribute.key(), std::move(value)});
    }
    Attributes attributes(std::move(list));
    if (std::ssize(attributes.all()) < message.attrs_size()) {
      return Invalid("an attribute is repeated");
    }
    return attributes;
  }

  absl::StatusOr<Block> DecodeBlock(const proto::Block& message, bool nested) const {
    RETURN_IF_ERROR(RefuseUnknown(message.unknown_fields()));
    const auto names = [](const auto& field) { return Strings(field.begin(), field.end()); };
    Block block{.name = message.name(), .outputs = names(message.outputs())};
    for (const proto::Input& input : message.inputs()) {
      ASSIGN_OR_RETURN(block.inputs.emplace_back(), DecodeInput(input, nested),
                       Within(Context("input", input.name()), _));
    }
    block.ops.reserve(message.ops_size());
    for (int index = 0; index < message.ops_size(); ++index) {
      const proto::Op& saved = message.ops(index);
      Op& op = block.ops.emplace_back(Op{.type = saved.type(),
                                         .name = saved.name(),
                                         .inputs = names(saved.inputs()),
                                         .outputs = names(saved.outputs()),
                                         .after = names(saved.after()),
                                         .device = saved.device(),
                                         .location = saved.location()});
      ASSIGN_OR_RETURN(op.attrs, DecodeAttributes(saved), Within(Describe(op, index), _));
    }
    return block;
  }

  std::vector<NamedTensor> weights_;  // Sorted by name.
  std::string weights_context_;       // Empty if the program names no weights file.
};

}  // namespace

absl::StatusOr<Program> DecodeProgram(std::string_view contents, Encoding encoding,
                                      const std::filesystem::path& folder, const Bytes& weights) {
  proto::Program message;
  const absl::Status parsed = Parse(contents, encoding, /*skip_unknown_text=*/false, message);
  // A newer version explains any other complaint, so it comes first.
  const int version = parsed.ok() ? message.version() : ParsePreamble(contents, encoding).version();
  RETURN_IF_ERROR(RefuseNewer(version));
  RETURN_IF_ERROR(parsed);
  if (version >= 1) return Decoder().Decode(message, folder, weights);
  if (encoding == Encoding::kText)
    return Invalid("it states no version: add `version: ", kFormatVersion, "`");
  return NotAProgram(contents);
}

std::string DecodeWeightsName(std::string_view contents, Encoding encoding) {
  return ParsePreamble(contents, encoding).weights();
}

}  // namespace plait
