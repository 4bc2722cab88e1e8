#include "formats/onnx_sequences.h"

#include <algorithm>
#include <cstdint>
#include <limits>
#include <map>
#include <numeric>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

namespace plait {
namespace {

struct Piece {
  int64_t start, end;
};

// Where the piece at `position` lies, if that does not depend on the size of what is split.
std::optional<Piece> LocatePiece(const Tensor& split, const Tensor& position) {
  // No sum or product of such numbers overflows.
  const auto is_size = [](int64_t x) { return x >= 0 && x < std::numeric_limits<int>::max(); };
  const Ints sizes = split.ToInts();
  if (position.elements() != 1 || !std::ranges::all_of(sizes, is_size)) return std::nullopt;
  int64_t index = position.ToInts()[0];
  if (split.rank() == 0) {
    if (!is_size(index) || sizes[0] == 0) return std::nullopt;
    return Piece{index * sizes[0], (index + 1) * sizes[0]};  // Slice cuts the last one short.
  }
  if (index < 0) index += std::ssize(sizes);
  if (index < 0 || index >= std::ssize(sizes)) return std::nullopt;
  const int64_t start = std::accumulate(sizes.begin(), sizes.begin() + index, int64_t{0});
  return Piece{start, start + sizes[index]};
}

class SequenceSlicer {
 public:
  explicit SequenceSlicer(Program& model) : model_(model) {
    for (const auto& [name, value] : model.constants) {
      taken_.insert(name);
      NoteValue(name, value);
    }
    for (Block& block : model.blocks) {
      for (const Input& input : block.inputs) taken_.insert(input.name);
      returned_.insert(block.outputs.begin(), block.outputs.end());
      for (Op& op : block.ops) NoteOp(op);
    }
  }

  void Rewrite() {
    std::set<Strings> gone;
    for (const Block& block : model_.blocks) {
      for (const Op& op : block.ops) {
        if (op.type == "SplitToSequence" && SliceReaders(op)) gone.insert(op.outputs);
      }
    }
    for (Block& block : model_.blocks) {
      std::erase_if(block.ops, [&](const Op& op) { return gone.contains(op.outputs); });
    }
  }

 private:
  void NoteOp(Op& op) {
    taken_.insert(op.outputs.begin(), op.outputs.end());
    for (const std::string& input : op.inputs) readers_[input].push_back(&op);
    if (op.type != "Constant" || op.outputs.size() != 1) return;
    if (const auto* value = std::get_if<Tensor>(op.attrs.Find("value"))) {
      NoteValue(op.outputs[0], *value);
    } else if (const auto* list = std::get_if<Ints>(op.attrs.Find("value_ints"))) {
      NoteValue(op.outputs[0], Tensor::Vector<int64_t>(*list));
    } else if (const auto* number = std::get_if<int64_t>(op.attrs.Find("value_int"))) {
      NoteValue(op.outputs[0], Tensor::Scalar(*number));
    }
  }

  void NoteValue(const std::string& name, const Tensor& value) {
    if (value.dtype() == DType::kInt64 || value.dtype() == DType::kInt32) integers_[name] = value;
  }

  // The value of the second of an op's two inputs, if it is known.
  const Tensor* Argument(const Op& op) const {
    if (op.inputs.size() != 2 || op.outputs.size() != 1) return nullptr;
    const auto found = integers_.find(op.inputs[1]);
    return found == integers_.end() ? nullptr : &found->second;
  }

  // Changes all of them or none.
  bool SliceReaders(const Op& split) {
    const Tensor* sizes = Argument(split);
    const Attributes attrs = Attributes{{"axis", int64_t{0}}}.With(split.attrs);
    const int64_t* axis = std::get_if<int64_t>(attrs.Find("axis"));
    if (sizes == nullptr || axis == nullptr) return false;
    if (returned_.contains(split.outputs[0])) return false;
    std::vector<std::pair<Op*, Piece>> pieces;
    for (Op* reader : readers_[split.outputs[0]]) {
      const Tensor* position = reader->type == "SequenceAt" ? Argument(*reader) : nullptr;
      const auto piece = position != nullptr ? LocatePiece(*sizes, *position) : std::nullopt;
      if (!piece) return false;
      pieces.emplace_back(reader, *piece);
    }
    for (const auto& [op, piece] : pieces) {
      const std::string& name = op->outputs[0];
      op->type = "Slice";
      op->inputs = {split.inputs[0], AddList(name + ".start", piece.start),
                    AddList(name + ".end", piece.end), AddList(name + ".axis", *axis)};
    }
    return true;
  }

  std::string AddList(std::string name, int64_t element) {
    while (!taken_.insert(name).second) name += '_';
    model_.constants.push_back({name, Tensor::Vector<int64_t>(Ints{element})});
    return name;
  }

  Program& model_;
  std::set<std::string> taken_;
  std::set<std::string> returned_;
  std::map<std::string, Tensor> integers_;
  std::map<std::string, std::vector<Op*>> readers_;
};

}  // namespace

void SliceSplitSequences(Program& model) {
  const auto splits = [](const Block& block) {
    return std::ranges::count(block.ops, "SplitToSequence", &Op::type) > 0;
  };
  if (std::ranges::any_of(model.blocks, splits)) SequenceSlicer(model).Rewrite();
}

}  // namespace plait
