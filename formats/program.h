// A program in memory: what every file format is read into, and what frontends build.
//
// Its meaning is that of running the ops of one block one by one, in order, over variables that may
// be assigned many times. proto/program.proto is its saved form.

#ifndef PLAIT_FORMATS_PROGRAM_H_
#define PLAIT_FORMATS_PROGRAM_H_

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "formats/attributes.h"
#include "tensor/tensor.h"

namespace plait {

inline constexpr int64_t kAnySize = -1;

// What a `Program` cannot say about an op, such as a list of graphs, becomes an attribute whose
// name is this and then a description. No op accepts one, so a session lists the op among those
// that it does not support, and a program that holds one cannot be saved.
inline constexpr std::string_view kUnimportedPrefix = "<not imported> ";

struct Op {
  // An ONNX op's name. One from another ONNX domain is "DOMAIN.NAME".
  std::string type;
  // Optional: for messages, and for `after`.
  std::string name;
  // Variables. An empty name leaves out an optional operand.
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  Attributes attrs;
  // Names of ops in the same block that must finish before this one starts.
  std::vector<std::string> after;
  // As `Place::Parse` reads it; empty for the session's device.
  std::string device;
  // Where the frontend's user wrote it, such as "model.py:12".
  std::string location;
};

struct Input {
  // "f32[?,2]", "f32[...]" for any rank, "sparse f32[?,?]" or "optional sequence of f32[2]".
  std::string TypeString() const;
  // Whether a tensor of `type` has this dtype and shape, and so could be the input or an item of
  // it.
  bool Accepts(const TensorType& type) const;
  // An error that names the input, unless `value` has a valid type that it accepts. Of a sparse
  // one's indices it checks the offsets, and leaves the rest to the ops that read them.
  absl::Status Check(const Tensor& value) const;

  std::string name;
  DType dtype = DType::kFloat32;
  // With kAnySize for an axis of any size; absent for any rank.
  std::optional<Shape> shape;
  bool sequence = false;  // Of such tensors.
  bool optional = false;  // It may be absent.
  bool sparse = false;    // As tensor/sparse.h has it. It is then no sequence.
};

struct NamedTensor {
  std::string name;
  Tensor value;  // On the host, and dense unless it is a sparse constant.
};

struct StateVariable {
  std::string name;
  TensorType type;
  std::optional<Tensor> initial;  // Dense, on the host; zeros if absent.
};

// An op such as Loop names a nested block by its index, in an int attribute. That block reads the
// variables of those around it, as they are at the op. Its inputs and assignments hide theirs, and
// last no longer than it does. Of its inputs, only the names matter.
struct Block {
  // The first block is the default entry, and any block with a name is an entry.
  std::string name;
  std::vector<Input> inputs;
  std::vector<Op> ops;
  std::vector<std::string> outputs;
};

struct Program {
  // The file that it came from, as the user wrote it, to begin messages with. It is not saved.
  std::string source;
  // The ONNX opset that gives the ops their meaning.
  int opset = 0;
  std::vector<NamedTensor> constants;
  std::vector<StateVariable> state;
  std::vector<Block> blocks;
};

// How messages name op `index` of its block: `op "proj" (MatMul)`, or `op #3 (MatMul)` if it has no
// name, then ` at model.py:12` if it has a location.
std::string Describe(const Op& op, int index);

}  // namespace plait

#endif  // PLAIT_FORMATS_PROGRAM_H_
