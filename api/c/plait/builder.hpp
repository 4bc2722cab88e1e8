// Writes programs op by op, in C++17. What a program means is checked by the session that loads it.
//
//   plait::Builder b(/*opset=*/21);
//   const std::string x = b.Input("x", PLAIT_FLOAT32, {PLAIT_ANY, 2});
//   b.Output(b.Op("Softmax", {x}).Set("axis", 1).To("y"));
//   const plait::Session session(b.Build());
//
// A variable is its name, and may be assigned many times. The names that the builder makes up begin
// with "%". Every object here is a handle that shares one program, which is not thread-safe.

#ifndef PLAIT_BUILDER_HPP_
#define PLAIT_BUILDER_HPP_

#include <cstdint>
#include <deque>
#include <initializer_list>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "plait.hpp"  // IWYU pragma: export
#include "wire.hpp"

namespace plait {
inline namespace wrapper {
namespace detail {

// The numbers of the fields in program.proto, which never change.
struct ProgramField {
  enum : uint8_t { kOpset = 1, kConstants = 3, kState, kBlocks, kVersion = 100 };
};
struct BlockField {
  enum : uint8_t { kName = 1, kInputs, kOps, kOutputs };
};
struct InputField {
  enum : uint8_t { kName = 1, kDType, kShape, kAnyRank, kSequence, kOptional, kSparse };
};
struct OpField {
  enum : uint8_t { kName = 1, kType, kInputs, kOutputs, kAttrs, kAfter, kDevice, kLocation };
};
struct AttributeField {
  enum : uint8_t { kKey = 1, kValue };
};
struct ValueField {
  enum : uint8_t { kInt = 1, kFloat, kString, kTensor, kInts, kFloats, kStrings, kEmpty };
};
struct TensorField {
  enum : uint8_t { kName = 1, kDType, kShape, kRaw = 8, kStrings = 10, kSparse };
};
struct SparseField {
  enum : uint8_t { kValues = 1, kIndices, kIndptr };
};

struct OpDraft {
  Message fields;  // Of those that hold one value, the last counts.
  std::vector<std::string> outputs;
};

struct BlockDraft {
  Message fields;
  std::deque<OpDraft> ops;
};

struct Draft {
  std::string FreshName() { return "%" + std::to_string(names++); }

  Message fields;
  std::deque<BlockDraft> blocks;
  int64_t names = 0;
  int version = 2;  // Of the format, which is 3 once anything is sparse.
};

}  // namespace detail

// The value of a constant, of state or of an attribute. It copies its elements.
class Literal {
 public:
  // A scalar, a vector, or the elements of `shape` in row-major order. T is a number or a string.
  template <typename T, typename = std::enable_if_t<std::is_arithmetic_v<T>>>
  Literal(T value) : Literal({}, std::vector<T>{value}) {}
  template <typename T>
  Literal(const std::vector<T>& values) : Literal({static_cast<int64_t>(values.size())}, values) {}
  template <typename T>
  Literal(const Shape& shape, const std::vector<T>& values) {
    if constexpr (detail::kIsText<T>) {
      Declare(PLAIT_STRING, shape).Add(Field::kStrings, values);
    } else {
      std::string bytes;
      bytes.reserve(values.size() * sizeof(T));
      for (const T value : values) bytes.append(reinterpret_cast<const char*>(&value), sizeof(T));
      Declare(DTypeOf<T>(), shape).Add(Field::kRaw, bytes);
    }
  }
  // Of any dtype but strings, from the bytes that `Tensor.raw` holds in program.proto.
  Literal(plait_dtype dtype, const Shape& shape, std::string_view bytes) {
    Declare(dtype, shape).Add(Field::kRaw, bytes);
  }

  // Sparse ones, from the parts that `plait_tensor_coo` and `plait_tensor_csr` take.
  static Literal Coo(const Shape& shape, const Literal& indices, const Literal& values) {
    return Sparse(shape, indices, values, detail::Message());
  }
  static Literal Csr(int64_t rows, int64_t columns, const Literal& indptr, const Literal& indices,
                     const Literal& values) {
    return Sparse({rows, columns}, indices, values,
                  detail::Message().Add(detail::SparseField::kIndptr, indptr.fields_));
  }

 private:
  friend class Builder;
  friend class OpBuilder;
  using Field = detail::TensorField;

  Literal() = default;

  static Literal Sparse(const Shape& shape, const Literal& indices, const Literal& values,
                        detail::Message entries) {
    entries.Add(detail::SparseField::kValues, values.fields_)
        .Add(detail::SparseField::kIndices, indices.fields_);
    Literal whole;
    whole.Declare(values.dtype_, shape).Add(Field::kSparse, entries);
    whole.sparse_ = true;
    return whole;
  }

  detail::Message& Declare(plait_dtype dtype, const Shape& shape) {
    dtype_ = dtype;
    return fields_.Add(Field::kDType, dtype).Add(Field::kShape, shape);
  }

  detail::Message fields_;
  plait_dtype dtype_ = 0;
  bool sparse_ = false;
};

class BlockBuilder;

// An op that is already in its block. It converts to the first variable that it assigns, which is a
// new one unless `To` names it.
class OpBuilder {
 public:
  // Gives an attribute: an integer, a dtype, a floating-point number, a string, a list of one of
  // these, a tensor, or a nested block.
  template <typename T>
  OpBuilder Set(std::string_view key, const T& value) const {
    return Attribute(key, detail::Message().Add(ValueField::kInt + kKind<T>, value));
  }
  template <typename T>
  OpBuilder Set(std::string_view key, const std::vector<T>& values) const {
    return Attribute(key, values.empty()
                              ? detail::Message().Add(ValueField::kEmpty, kKind<T>)
                              : detail::Message().Add(ValueField::kInts + kKind<T>, values));
  }
  template <typename T>
  OpBuilder Set(std::string_view key, std::initializer_list<T> values) const {
    return Set(key, std::vector<T>(values));
  }
  OpBuilder Set(std::string_view key, const Literal& value) const {
    if (value.sparse_) draft_->version = 3;
    return Attribute(key, detail::Message().Add(ValueField::kTensor, value.fields_));
  }
  OpBuilder Set(std::string_view key, const BlockBuilder& block) const;

  // Names the variables that it assigns. "" leaves one out.
  template <typename... Names>
  OpBuilder To(const std::string& first, const Names&... others) const {
    return To(std::vector<std::string>{first, others...});
  }
  OpBuilder To(std::vector<std::string> variables) const {
    op_->outputs = std::move(variables);
    return *this;
  }
  // Makes it assign `count` new variables, and returns them.
  std::vector<std::string> Results(size_t count) const {
    op_->outputs.resize(count);
    for (std::string& name : op_->outputs) name = draft_->FreshName();
    return op_->outputs;
  }

  // For messages, and for `After`.
  OpBuilder Named(std::string_view name) const { return With(Field::kName, name); }
  // Makes it wait for the op of that name in the same block.
  OpBuilder After(std::string_view name) const { return With(Field::kAfter, name); }
  OpBuilder On(std::string_view device) const { return With(Field::kDevice, device); }
  // Where the frontend's user wrote it, for messages.
  OpBuilder At(std::string_view location) const { return With(Field::kLocation, location); }

  operator std::string() const { return op_->outputs.empty() ? "" : op_->outputs.front(); }

 private:
  friend class BlockBuilder;
  using Field = detail::OpField;
  using ValueField = detail::ValueField;

  // Ints, floats and strings have this order in each group of fields, and in `ListKind`.
  template <typename T>
  static constexpr int kKind = detail::kIsText<T> ? 2 : int{std::is_floating_point_v<T>};

  OpBuilder(std::shared_ptr<detail::Draft> draft, detail::OpDraft& op)
      : draft_(std::move(draft)), op_(&op) {}

  template <typename T>
  OpBuilder With(int field, const T& value) const {
    op_->fields.Add(field, value);
    return *this;
  }
  OpBuilder Attribute(std::string_view key, const detail::Message& value) const {
    using Entry = detail::AttributeField;
    return With(Field::kAttrs, detail::Message().Add(Entry::kKey, key).Add(Entry::kValue, value));
  }

  std::shared_ptr<detail::Draft> draft_;
  detail::OpDraft* op_;
};

// What an input holds.
enum class InputKind : uint8_t { kTensor, kSequence, kOptional, kOptionalSequence, kSparse };

// A list of ops: an entry, or a block to nest in an If, Loop or Scan.
class BlockBuilder {
 public:
  // Declares the next input, and returns its name. PLAIT_ANY is any size, and no shape any rank. In
  // a nested block only the name matters.
  std::string Input(const std::string& name, plait_dtype dtype, const Shape& shape,
                    InputKind kind = InputKind::kTensor) const {
    return Declare(name, dtype, kind, detail::Message().Add(InputField::kShape, shape));
  }
  std::string Input(const std::string& name, plait_dtype dtype = PLAIT_FLOAT32,
                    std::nullopt_t /*shape*/ = std::nullopt,
                    InputKind kind = InputKind::kTensor) const {
    return Declare(name, dtype, kind, detail::Message().Add(InputField::kAnyRank, true));
  }

  // Appends an op. "" leaves an input out. Its location is at first the caller's file and line.
  OpBuilder Op(std::string_view type, const std::vector<std::string>& inputs,
               const std::string& file = __builtin_FILE(), int line = __builtin_LINE()) const {
    if (type.rfind("plait.Sparse", 0) == 0) draft_->version = 3;
    detail::OpDraft& op = block().ops.emplace_back();
    op.fields.Add(detail::OpField::kType, type).Add(detail::OpField::kInputs, inputs);
    return OpBuilder(draft_, op).To(draft_->FreshName()).At(file + ":" + std::to_string(line));
  }

  // Adds the last value of a variable to the block's results.
  void Output(const std::string& variable) const {
    block().fields.Add(detail::BlockField::kOutputs, variable);
  }

 private:
  friend class Builder;
  friend class OpBuilder;
  using InputField = detail::InputField;

  BlockBuilder(std::shared_ptr<detail::Draft> draft, std::string_view name)
      : draft_(std::move(draft)), index_(draft_->blocks.size()) {
    draft_->blocks.emplace_back().fields.Add(detail::BlockField::kName, name);
  }

  detail::BlockDraft& block() const { return draft_->blocks[index_]; }

  std::string Declare(const std::string& name, plait_dtype dtype, InputKind kind,
                      detail::Message input) const {
    const bool both = kind == InputKind::kOptionalSequence;
    input.Add(InputField::kName, name)
        .Add(InputField::kDType, dtype)
        .Add(InputField::kSequence, both || kind == InputKind::kSequence)
        .Add(InputField::kOptional, both || kind == InputKind::kOptional);
    if (kind == InputKind::kSparse) {
      input.Add(InputField::kSparse, true);
      draft_->version = 3;
    }
    block().fields.Add(detail::BlockField::kInputs, input);
    return name;
  }

  std::shared_ptr<detail::Draft> draft_;
  size_t index_;
};

inline OpBuilder OpBuilder::Set(std::string_view key, const BlockBuilder& block) const {
  if (block.draft_ == draft_) return Set(key, block.index_);
  throw Error(PLAIT_INVALID_ARGUMENT, "the block belongs to another builder");
}

// A program being written, and its default entry.
class Builder : public BlockBuilder {
 public:
  explicit Builder(int opset, std::string_view name = "")
      : BlockBuilder(std::make_shared<detail::Draft>(), name) {
    draft_->fields.Add(Field::kOpset, opset);
  }

  // These return the variable. State is kept between runs, and is zeros if given only a type.
  std::string Constant(Literal value) const {
    return Constant(draft_->FreshName(), std::move(value));
  }
  std::string Constant(const std::string& name, Literal value) const {
    return Define(Field::kConstants, name, std::move(value));
  }
  std::string State(const std::string& name, Literal initial) const {
    return Define(Field::kState, name, std::move(initial));
  }
  std::string State(const std::string& name, plait_dtype dtype, const Shape& shape) const {
    Literal zeros;
    zeros.Declare(dtype, shape);
    return State(name, std::move(zeros));
  }

  // A further entry, which shares the constants and the state.
  BlockBuilder Entry(std::string_view name) const { return {draft_, name}; }
  // A block to give an If, Loop or Scan as an attribute.
  BlockBuilder Block() const { return {draft_, ""}; }

  // The program so far, as the contents of a .pb file. It holds its tensors, up to 2 GiB in all.
  std::string Serialize() const {
    detail::Message program = draft_->fields;
    for (const detail::BlockDraft& block : draft_->blocks) {
      detail::Message fields = block.fields;
      for (const detail::OpDraft& op : block.ops) {
        fields.Add(detail::BlockField::kOps,
                   detail::Message(op.fields).Add(detail::OpField::kOutputs, op.outputs));
      }
      program.Add(Field::kBlocks, fields);
    }
    return program.Add(Field::kVersion, draft_->version).bytes();
  }
  Program Build() const { return Program::Parse(PLAIT_FORMAT_PB, Serialize()); }

 private:
  using Field = detail::ProgramField;

  std::string Define(int field, const std::string& name, Literal value) const {
    if (value.sparse_) draft_->version = 3;
    draft_->fields.Add(field, value.fields_.Add(detail::TensorField::kName, name));
    return name;
  }
};

}  // namespace wrapper
}  // namespace plait

#endif  // PLAIT_BUILDER_HPP_
