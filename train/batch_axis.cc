#include "train/batch_axis.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "device/error.h"
#include "train/variables.h"

namespace plait {
namespace {

// Frees the first axis of the inputs, and of each reshape of something computed from them.
Program Loosen(Program model, int64_t size) {
  Block& block = model.blocks.front();
  NameSet taken = AllVariables(model), varying;
  for (Input& input : block.inputs) {
    if (input.shape && !input.shape->empty()) input.shape->front() = kAnySize;
    varying.insert(input.name);
  }
  auto constants = ConstantsByName(model);
  for (Op& op : block.ops) {
    if (const Tensor* value = HeldValue(op)) constants[op.outputs[0]] = *value;
    if (std::ranges::none_of(op.inputs, [&](const auto& name) { return varying.contains(name); })) {
      continue;
    }
    varying.insert(op.outputs.begin(), op.outputs.end());
    if (op.type != "Reshape" || !constants.contains(op.inputs.back())) continue;
    if (!IsInteger(constants[op.inputs.back()].dtype())) continue;
    Ints target = constants[op.inputs.back()].ToInts();
    if (target.empty() || target[0] <= 0 || target[0] % size != 0) continue;
    target[0] = std::ranges::count(target, -1) > 0 ? 0 : -1;
    op.attrs = op.attrs.Without("allowzero");
    op.inputs.back() = FreshName("training.shape", taken);
    model.constants.push_back({op.inputs.back(), Tensor::Vector<int64_t>(target)});
  }
  return model;
}

// The results of running each `size` samples of `batch` in turn, end to end.
absl::StatusOr<std::vector<double>> RunInPieces(Program model, const std::string& output,
                                                const std::vector<Tensor>& batch, int64_t size,
                                                const SessionOptions& options) {
  ASSIGN_OR_RETURN(const auto session, Session::Create(std::move(model), options));
  ASSIGN_OR_RETURN(Function * function, session->GetFunction("", {output}));
  std::vector<double> values;
  for (int64_t start = 0; start < batch[0].shape()[0]; start += size) {
    std::vector<Tensor> piece;
    for (const Tensor& input : batch) piece.push_back(input.Slice(0, start, size));
    ASSIGN_OR_RETURN(const std::vector<Tensor> results, function->Run(piece));
    if (!IsPlain(results[0].dtype())) return Invalid("the output does not hold numbers");
    std::ranges::copy(results[0].ToDoubles(), std::back_inserter(values));
  }
  return values;
}

}  // namespace

std::optional<int64_t> FixedBatchSize(const Block& block) {
  for (const Input& input : block.inputs) {
    if (input.shape && !input.shape->empty() && input.shape->front() > 0) {
      return input.shape->front();
    }
  }
  return std::nullopt;
}

std::optional<Program> WithAnyBatchSize(const Program& model, const std::string& output,
                                        const DataSet& inputs, const SessionOptions& options) {
  constexpr int kPieces = 3;
  constexpr double kTolerance = 1e-4;
  const std::optional<int64_t> size = FixedBatchSize(model.blocks.front());
  if (!size) return model;
  Program loose = Loosen(model, *size);
  const auto batch = inputs.Probe(kPieces * *size);
  if (!batch.ok()) return std::nullopt;
  const auto expected = RunInPieces(model, output, *batch, *size, options);
  const auto got = RunInPieces(loose, output, *batch, kPieces * *size, options);
  if (!expected.ok() || !got.ok() || got->size() != expected->size()) return std::nullopt;
  double error = 0, norm = 0;
  for (size_t i = 0; i < got->size(); ++i) {
    error = std::hypot(error, (*got)[i] - (*expected)[i]);
    norm = std::hypot(norm, (*expected)[i]);
  }
  if (error <= kTolerance * norm) return loose;
  return std::nullopt;
}

}  // namespace plait
