#include "ops/control_flow.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "device/cpu/cpu_platform.h"
#include "device/error.h"
#include "ops/axes.h"
#include "ops/families.h"
#include "ops/pieces.h"
#include "tensor/sequence.h"

namespace plait {
namespace {

using Operands = std::vector<Tensor>;

template <typename T>
absl::StatusOr<T> SoleElement(const Tensor& value, std::string_view what) {
  if (value.dtype() == DTypeOf<T>() && value.elements() == 1) return value.ToInts()[0];
  return Invalid(what, " must be one ", Name(DTypeOf<T>()), ", but is ", value.type().ToString());
}

// The results of a body that are gathered from every iteration. They follow those that it carries.
class Gathered {
 public:
  Gathered(int carried, int wanted)
      : carried_(carried), series_(std::max(wanted, 0), ChargedMemory()) {}

  // Runs the body once more, and returns what it carries on.
  absl::StatusOr<Operands> Iterate(NestedBlocks& blocks, Operands arguments) {
    ASSIGN_OR_RETURN(Operands results, blocks.Run(0, std::move(arguments)),
                     Within(absl::StrCat("iteration ", iterations_), _));
    ++iterations_;
    for (size_t i = 0; i < series_.size(); ++i)
      series_[i].push_back(std::move(results[carried_ + i]));
    results.resize(carried_);
    return results;
  }

  bool needs_a_sketch() const { return iterations_ == 0 && !series_.empty(); }

  // With no iteration, only the body can tell what types the empty results have.
  absl::Status Sketch(NestedBlocks& blocks, Operands arguments) {
    ASSIGN_OR_RETURN(sketch_, blocks.Sketch(0, std::move(arguments)),
                     Within("finding the types of its results after no iteration", _));
    return absl::OkStatus();
  }

  // Stacks each series along its axis, and perhaps backwards. Missing items of both lists are 0.
  absl::Status StackOnto(Operands& results, Dims axes = {}, Dims backwards = {}) && {
    for (size_t i = 0; i < series_.size(); ++i) {
      std::pmr::vector<Tensor> series = std::move(series_[i]);
      if (i < backwards.size() && backwards[i] != 0) std::ranges::reverse(series);
      if (iterations_ == 0) series = {sketch_[carried_ + i]};
      const int64_t axis = i < axes.size() ? axes[i] : 0;
      ASSIGN_OR_RETURN(const Tensor all, Stack(series, axis),
                       Within(absl::StrCat("output ", results.size()), _));
      results.push_back(all.Slice(*NormalizeAxis(axis, all.rank()), 0, iterations_));
    }
    return absl::OkStatus();
  }

  Operands Sequences() && {
    Operands sequences;
    for (std::pmr::vector<Tensor>& series : series_) {
      sequences.push_back(
          SequenceOf({std::move_iterator(series.begin()), std::move_iterator(series.end())}));
    }
    return sequences;
  }

 private:
  int carried_;
  std::pmr::vector<std::pmr::vector<Tensor>> series_;
  int64_t iterations_ = 0;
  Operands sketch_;
};

absl::StatusOr<Operands> RunIf(const Attributes& /*attrs*/, Operands inputs, int /*num_outputs*/,
                               NestedBlocks& blocks) {
  ASSIGN_OR_RETURN(const bool condition, SoleElement<bool>(inputs[0], "the condition"));
  ASSIGN_OR_RETURN(Operands results, blocks.Run(condition ? 0 : 1, {}),
                   Within(condition ? "then_branch" : "else_branch", _));
  return results;
}

// The body takes the iteration's number, the condition and the carried values, and returns the last
// two.
absl::StatusOr<Operands> RunLoop(const Attributes& /*attrs*/, Operands inputs, int num_outputs,
                                 NestedBlocks& blocks) {
  ASSIGN_OR_RETURN(const int64_t trips, SoleElement<int64_t>(inputs[0], "the trip count"));
  const int carried = static_cast<int>(inputs.size()) - 2;
  Gathered gathered(1 + carried, num_outputs - carried);
  for (int64_t i = 0;; ++i) {
    inputs[0] = Tensor::Scalar(i);
    ASSIGN_OR_RETURN(const bool go_on, SoleElement<bool>(inputs[1], "the condition"));
    if (i >= trips || !go_on) break;
    ASSIGN_OR_RETURN(inputs, gathered.Iterate(blocks, std::move(inputs)));
    inputs.emplace(inputs.begin());
  }
  if (gathered.needs_a_sketch()) RETURN_IF_ERROR(gathered.Sketch(blocks, inputs));
  inputs.erase(inputs.begin(), inputs.begin() + 2);
  RETURN_IF_ERROR(std::move(gathered).StackOnto(inputs));
  return inputs;
}

// Tensors that are read side by side, a slice at a time.
class Scanned {
 public:
  // Missing items of `axes` and `backwards` are 0.
  static absl::StatusOr<Scanned> Create(absl::Span<const Tensor> inputs, Dims axes,
                                        Dims backwards) {
    Scanned scanned;
    for (size_t i = 0; i < inputs.size(); ++i) {
      const Tensor& input = inputs[i];
      if (!IsElement(input.dtype())) return Invalid("only tensors can be scanned");
      ASSIGN_OR_RETURN(const int axis, NormalizeAxis(i < axes.size() ? axes[i] : 0, input.rank()));
      if (i > 0 && input.shape()[axis] != scanned.length_) {
        return Invalid("the scanned inputs differ in length: ", scanned.length_, " and ",
                       input.shape()[axis]);
      }
      scanned.length_ = input.shape()[axis];
      scanned.inputs_.push_back({input, axis, i < backwards.size() && backwards[i] != 0});
    }
    return scanned;
  }

  int64_t length() const { return length_; }

  // `first`, and then slice `step` of each. With no slices, zeros stand in for them.
  absl::StatusOr<Operands> After(Operands first, int64_t step) const {
    for (const auto& [whole, axis, backwards] : inputs_) {
      TensorType slice = whole.type();
      slice.shape.erase(slice.shape.begin() + axis);
      ASSIGN_OR_RETURN(first.emplace_back(),
                       length_ == 0 ? Tensor::Zeros(std::move(slice))
                                    : Pick(whole, axis, backwards ? length_ - 1 - step : step));
    }
    return first;
  }

 private:
  struct Series {
    Tensor whole;
    int axis;
    bool backwards;
  };

  std::vector<Series> inputs_;
  int64_t length_ = 0;
};

absl::StatusOr<Operands> RunScan(const Attributes& attrs, Operands inputs, int num_outputs,
                                 NestedBlocks& blocks) {
  const auto carried = static_cast<int>(std::ssize(inputs) - attrs.Int("num_scan_inputs"));
  ASSIGN_OR_RETURN(const Scanned scanned, Scanned::Create(absl::MakeSpan(inputs).subspan(carried),
                                                          attrs.IntList("scan_input_axes"),
                                                          attrs.IntList("scan_input_directions")));
  inputs.resize(carried);
  Gathered gathered(carried, num_outputs - carried);
  for (int64_t step = 0; step < scanned.length(); ++step) {
    ASSIGN_OR_RETURN(inputs, scanned.After(std::move(inputs), step));
    ASSIGN_OR_RETURN(inputs, gathered.Iterate(blocks, std::move(inputs)));
  }
  if (gathered.needs_a_sketch()) {
    ASSIGN_OR_RETURN(Operands arguments, scanned.After(inputs, 0));
    RETURN_IF_ERROR(gathered.Sketch(blocks, std::move(arguments)));
  }
  RETURN_IF_ERROR(std::move(gathered).StackOnto(inputs, attrs.IntList("scan_output_axes"),
                                                attrs.IntList("scan_output_directions")));
  return inputs;
}

// The Scan of opset 8 is one over a batch, whose body is today's Scan.
absl::StatusOr<Operands> RunBatchedScan(const Attributes& attrs, Operands inputs, int num_outputs,
                                        NestedBlocks& blocks) {
  struct Inner final : NestedBlocks {
    Inner(const Attributes& attrs, int num_outputs, NestedBlocks& blocks)
        : attrs(attrs), num_outputs(num_outputs), blocks(blocks) {}
    absl::StatusOr<Operands> Run(int /*index*/, Operands arguments) override {
      return RunScan(attrs, std::move(arguments), num_outputs, blocks);
    }
    absl::StatusOr<Operands> Sketch(int index, Operands arguments) override {
      return Run(index, std::move(arguments));
    }
    const Attributes& attrs;
    int num_outputs;
    NestedBlocks& blocks;
  } inner(attrs, num_outputs, blocks);
  const Attributes outer =
      attrs.With({{"num_scan_inputs", std::ssize(inputs)}, {"scan_input_directions", Ints()}});
  return RunScan(outer, std::move(inputs), num_outputs, inner);
}

absl::StatusOr<Operands> RunSequenceMap(const Attributes& /*attrs*/, Operands inputs,
                                        int num_outputs, NestedBlocks& blocks) {
  if (!IsSequence(inputs[0])) return Invalid("input 0 must be a sequence");
  const int64_t length = inputs[0].elements();
  for (const Tensor& input : inputs) {
    if (IsSequence(input) && input.elements() != length) {
      return Invalid("the sequences differ in length: ", length, " and ", input.elements());
    }
  }
  Gathered gathered(0, num_outputs);
  for (int64_t i = 0; i < length; ++i) {
    Operands arguments;
    for (const Tensor& input : inputs)
      arguments.push_back(IsSequence(input) ? ItemsOf(input)[i] : input);
    RETURN_IF_ERROR(gathered.Iterate(blocks, std::move(arguments)).status());
  }
  Operands sequences = std::move(gathered).Sequences();
  for (const Tensor& sequence : sequences) {
    const auto items = ItemsOf(sequence);
    const auto like_the_first = [&](DType dtype) {
      return IsElement(dtype) && dtype == items[0].dtype();
    };
    if (!std::ranges::all_of(items, like_the_first, &Tensor::dtype)) {
      return Invalid("each result of the body must be a tensor of one dtype");
    }
  }
  return sequences;
}

// The executor gets both of a Loop's limits.
absl::StatusOr<Values> SupplyLoopLimits(OpBuilder& b, OpCall call) {
  if (call.input(0) != kNoValue && call.input(1) != kNoValue) return Values();
  if (call.inputs.size() < 2) call.inputs.resize(2, kNoValue);
  if (call.inputs[0] == kNoValue) {
    call.inputs[0] = b.Constant(Tensor::Scalar(std::numeric_limits<int64_t>::max()));
  }
  if (call.inputs[1] == kNoValue) call.inputs[1] = b.Constant(Tensor::Scalar(true));
  return b.Emit("Loop", std::move(call));
}

absl::StatusOr<Values> UpgradeScan(OpBuilder& b, int /*opset*/, OpCall call) {
  if (call.input(0) != kNoValue) return Unsupported("sequence_lens is not supported");
  if (!call.inputs.empty()) call.inputs.erase(call.inputs.begin());
  if (const AttrValue* directions = call.attrs.Find("directions")) {
    call.attrs = call.attrs.With({{"scan_input_directions", *directions}}).Without("directions");
  }
  return b.Emit("plait.BatchedScan", std::move(call));
}

absl::Status CheckScanLists(const Attributes& attrs, int64_t scanned, int64_t gathered) {
  for (const auto& [name, value] : attrs.all()) {
    if (!name.starts_with("scan_")) continue;
    const Ints& list = std::get<Ints>(value);
    const int64_t count = name.starts_with("scan_input") ? scanned : gathered;
    if (!list.empty() && std::ssize(list) != count) {
      return Invalid(name, " must have ", count, " items, but has ", list.size());
    }
    const auto is_direction = [](int64_t x) { return x == 0 || x == 1; };
    if (name.ends_with("directions") && !std::ranges::all_of(list, is_direction)) {
      return Invalid(name, " must hold 0 or 1, but is ", ToString(list));
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status CheckBlocks(const OpDef& def, const Attributes& attrs, int num_inputs, int num_outputs,
                         absl::Span<const Block* const> blocks) {
  int64_t carried = 0;
  const int conditions = def.name == "Loop" ? 1 : 0;
  if (def.name == "Loop") carried = num_inputs - 2;
  if (attrs.Find("num_scan_inputs") != nullptr) {
    const int64_t scanned = attrs.Int("num_scan_inputs");
    if (scanned < 1 || scanned > num_inputs) {
      return Invalid("num_scan_inputs must be from 1 to ", num_inputs, ", but is ", scanned);
    }
    carried = num_inputs - scanned;
    RETURN_IF_ERROR(CheckScanLists(attrs, scanned, std::ssize(blocks[0]->outputs) - carried));
  }
  const int takes = def.name == "If" ? 0 : num_inputs;
  const int64_t gives = conditions + std::max<int64_t>(carried, num_outputs);
  for (size_t i = 0; i < blocks.size(); ++i) {
    if (std::ssize(blocks[i]->inputs) != takes) {
      return Invalid(def.blocks[i], " must have ", takes, " inputs, but has ",
                     blocks[i]->inputs.size());
    }
    if (std::ssize(blocks[i]->outputs) < gives) {
      return Invalid(def.blocks[i], " must have ", gives, " outputs, but has ",
                     blocks[i]->outputs.size());
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<Operands> RunControlFlow(const OpDef& def, const Attributes& attrs, Operands inputs,
                                        int num_outputs, NestedBlocks& blocks) {
  static constexpr std::pair<std::string_view, decltype(&RunIf)> kMeanings[] = {
      {"If", RunIf},
      {"Loop", RunLoop},
      {"Scan", RunScan},
      {"plait.BatchedScan", RunBatchedScan},
      {"SequenceMap", RunSequenceMap}};
  const auto run =
      std::ranges::find(kMeanings, def.name, [](const auto& row) { return row.first; })->second;
  return run(attrs, std::move(inputs), num_outputs, blocks);
}

void RegisterControlFlowOps(std::vector<OpDef>& ops) {
  const auto add = [&](std::string_view name, Arity inputs,
                       std::vector<std::string_view> blocks) -> OpDef& {
    OpDef& def = ops.emplace_back(OpDef{.name = name,
                                        .inputs = inputs,
                                        .outputs = {1, kVariadic},
                                        .required_attrs = blocks,
                                        .any_dtype = true,
                                        .blocks = blocks});
    for (std::string_view block : blocks) def.attrs = def.attrs.With({{std::string(block), 0}});
    return def;
  };
  add("If", {1}, {"then_branch", "else_branch"});
  add("Loop", {0, kVariadic, /*gaps=*/2}, {"body"}).expand = SupplyLoopLimits;
  add("SequenceMap", {1, kVariadic}, {"body"});
  for (std::string_view name : {"plait.BatchedScan", "Scan"}) {
    OpDef& scan = add(name, {1, kVariadic}, {"body"});
    scan.attrs = scan.attrs.With({{"num_scan_inputs", 0},
                                  {"scan_input_axes", Ints()},
                                  {"scan_input_directions", Ints()},
                                  {"scan_output_axes", Ints()},
                                  {"scan_output_directions", Ints()}});
    scan.required_attrs.emplace_back("num_scan_inputs");
  }
  ops.back().since = 9;
  ops.back().upgrade = UpgradeScan;
}

}  // namespace plait
