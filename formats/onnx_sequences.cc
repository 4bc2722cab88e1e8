#include "formats/onnx_sequences.h"

#include <algorithm>
#include <cstdint>
#include <limits>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"

namespace plait {
namespace {

// The piece that `position` names, counted from the front, if that is known without any shape.
std::optional<int64_t> PieceAt(const Tensor& sizes, const Tensor& position) {
  constexpr int64_t kMost = std::numeric_limits<int>::max();  // No product of two overflows.
  if (position.elements() != 1 || sizes.rank() > 1) return std::nullopt;
  int64_t index = position.ToInts()[0];
  if (sizes.rank() == 0 && (sizes.ToInts()[0] < 1 || sizes.ToInts()[0] > kMost))
    return std::nullopt;
  if (sizes.rank() == 1 && index < 0) index += sizes.elements();
  if (index < 0 || index >= (sizes.rank() == 1 ? sizes.elements() : kMost)) return std::nullopt;
  return index;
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
    std::map<Strings, std::vector<Op>> cuts;  // By the outputs of the op that each stands for.
    for (const Block& block : model_.blocks) {
      for (const Op& op : block.ops) {
        if (op.type != "SplitToSequence") continue;
        if (std::optional<std::vector<Op>> cut = Cut(op)) cuts[op.outputs] = *std::move(cut);
      }
    }
    for (Block& block : model_.blocks) {
      for (Op& op : std::exchange(block.ops, {})) {
        if (const auto cut = cuts.find(op.outputs); cut != cuts.end()) {
          block.ops.insert(block.ops.end(), cut->second.begin(), cut->second.end());
        } else {
          block.ops.push_back(std::move(op));
        }
      }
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

  // The ops that make the pieces, which all the readers then take; or else none of them changes.
  std::optional<std::vector<Op>> Cut(const Op& split) {
    const Tensor* sizes = Argument(split);
    const Attributes attrs = Attributes{{"axis", int64_t{0}}}.With(split.attrs);
    const int64_t* axis = std::get_if<int64_t>(attrs.Find("axis"));
    if (sizes == nullptr || axis == nullptr || returned_.contains(split.outputs[0]))
      return std::nullopt;
    if (sizes->elements() > pieces_left_) return std::nullopt;
    pieces_left_ -= sizes->elements();
    std::vector<std::pair<Op*, int64_t>> reads;
    for (Op* reader : readers_[split.outputs[0]]) {
      const Tensor* position = reader->type == "SequenceAt" ? Argument(*reader) : nullptr;
      const auto index = position != nullptr ? PieceAt(*sizes, *position) : std::nullopt;
      if (!index) return std::nullopt;
      reads.emplace_back(reader, *index);
    }

    std::vector<Op> ops;
    const std::string& whole = split.inputs[0];
    const auto fresh = [&] { return Unused(absl::StrCat(split.outputs[0], kCutMark, names_++)); };
    const auto constant = [&](Tensor value) {
      return model_.constants.emplace_back(fresh(), std::move(value)).name;
    };
    const auto list = [&](int64_t element) {
      return constant(Tensor::Vector<int64_t>(Ints{element}));
    };
    const auto add = [&](const char* type, Strings inputs) {
      ops.push_back({.type = type,

                     .inputs = std::move(inputs),
                     .outputs = {fresh()},
                     .location = split.location});
      return ops.back().outputs[0];
    };
    const auto hand = [](Op* reader, std::string piece) {
      reader->type = "Identity";
      reader->inputs = {std::move(piece)};
    };
    if (reads.empty()) return ops;
    if (sizes->rank() == 1) {
      constexpr int kSizesBecameAnInput = 13;
      add("Split", {whole});
      ops[0].attrs = {{"axis", *axis}};
      if (model_.opset < kSizesBecameAnInput) {
        ops[0].attrs = ops[0].attrs.With({{"split", sizes->ToInts()}});
      } else {
        ops[0].inputs.push_back(constant(Tensor::Vector<int64_t>(sizes->ToInts())));
      }
      while (std::ssize(ops[0].outputs) < sizes->elements()) ops[0].outputs.push_back(fresh());
      for (const auto& [reader, index] : reads) hand(reader, ops[0].outputs[index]);
      return ops;
    }
    // Looking each start up refuses a piece that is not there. Slice cuts the last one short.
    const int64_t size = sizes->ToInts()[0];
    const std::string shape = add("Shape", {whole});
    const std::string length = add("Gather", {shape, constant(Tensor::Scalar(*axis))});
    const std::string starts = add(
        "Range", {constant(Tensor::Scalar<int64_t>(0)), length, constant(Tensor::Scalar(size))});
    for (const auto& [reader, index] : reads) {
      const std::string start = add("Gather", {starts, list(index)});
      hand(reader, add("Slice", {whole, start, list((index + 1) * size), list(*axis)}));
    }
    return ops;
  }

  std::string Unused(std::string name) {
    while (!taken_.insert(name).second) name += '_';
    return name;
  }

  Program& model_;
  int names_ = 0;
  // Each piece gets a name, and any number of ops may share one list of sizes.
  int64_t pieces_left_ = 1 << 20;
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
