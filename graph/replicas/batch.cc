#include "graph/replicas/batch.h"

#include <algorithm>

#include "device/error.h"

namespace plait {
namespace {

Shape DeclaredShape(const Input& input, const Tensor& value) {
  return input.shape.value_or(Shape(value.rank(), kAnySize));
}

Tensor WithSize(const Tensor& like, int axis, int64_t size) {
  TensorType type = like.type();
  type.shape[axis] = size;
  return Tensor::Wrap(std::move(type), nullptr);
}

// Sets all but `batch.samples`.
absl::Status FindAxes(absl::Span<const Input> declared, absl::Span<const Tensor> inputs,
                      const SampleAxes& named, Batch& batch) {
  std::vector<Shape> shapes;
  std::ranges::transform(declared, inputs, std::back_inserter(shapes), DeclaredShape);
  bool free = false;  // Whether a batch may have any size.
  for (size_t i = 0; i < inputs.size(); ++i) {
    const auto given = named.find(declared[i].name);
    const int axis = given != named.end() ? given->second : shapes[i].empty() ? kNoAxis : 0;
    if (axis < kNoAxis || axis >= std::ssize(shapes[i])) {
      return Invalid("input \"", declared[i].name, "\" has no axis ", axis, " for samples");
    }
    batch.axes.push_back(axis);
    free |= axis != kNoAxis && shapes[i][axis] == kAnySize;
  }
  for (size_t i = 0; i < inputs.size(); ++i) {
    int& axis = batch.axes[i];
    if (axis == kNoAxis) continue;
    const Shape& shape = shapes[i];
    if (!free && batch.fixed == 0) batch.fixed = shape[axis];
    if (named.contains(declared[i].name)) continue;
    const int free_axes = static_cast<int>(std::ranges::count(shape, kAnySize));
    if (!free && free_axes > 0) {
      return Invalid("input \"", declared[i].name, "\" is ", declared[i].TypeString(),
                     ", so say in sample_axes which axis its samples lie along");
    }
    if (free_axes > 1 && shape[0] != 1) batch.doubtful = declared[i].name;
    if (free ? free_axes == 0 || shape[0] == 1 : shape[0] != batch.fixed) {
      axis = kNoAxis;
    } else if (free) {
      axis = static_cast<int>(std::ranges::find(shape, kAnySize) - shape.begin());
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Batch> Batch::Of(absl::Span<const Input> declared, absl::Span<const Tensor> inputs,
                                const SampleAxes& named, int replicas) {
  Batch batch;
  RETURN_IF_ERROR(FindAxes(declared, inputs, named, batch));
  const Input* counted = nullptr;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const int axis = batch.axes[i];
    const bool holds_samples = axis != kNoAxis && axis < inputs[i].rank();
    const int64_t size = holds_samples ? inputs[i].shape()[axis] : 0;
    const bool whole_batches = holds_samples && batch.fixed > 0 && size % batch.fixed == 0 &&
                               size <= replicas * batch.fixed;
    RETURN_IF_ERROR(
        declared[i].Check(whole_batches ? WithSize(inputs[i], axis, batch.fixed) : inputs[i]));
    if (!holds_samples) continue;
    if (counted != nullptr && size != batch.samples) {
      return Invalid("input \"", counted->name, "\" has ", batch.samples, " samples, but \"",
                     declared[i].name, "\" has ", size, ". If those are not their samples, say in ",
                     "sample_axes where each has them");
    }
    counted = &declared[i];
    batch.samples = size;
  }
  return batch;
}

std::vector<int64_t> Batch::Split(int replicas) const {
  const int64_t unit = std::max<int64_t>(fixed, 1);
  const auto start = [&](int r) { return StartOfShare(samples / unit, replicas, r) * unit; };
  std::vector<int64_t> shares(replicas);
  for (int r = 0; r < replicas; ++r) shares[r] = start(r + 1) - start(r);
  return shares;
}

std::vector<Tensor> Batch::Resized(absl::Span<const Tensor> inputs, int64_t count) const {
  std::vector<Tensor> resized(inputs.begin(), inputs.end());
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (axes[i] != kNoAxis) resized[i] = WithSize(inputs[i], axes[i], count);
  }
  return resized;
}

int64_t StartOfShare(int64_t total, int64_t parts, int64_t part) {
  return total / parts * part + std::min(part, total % parts);
}

}  // namespace plait
