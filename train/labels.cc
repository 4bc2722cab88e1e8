#include "train/labels.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_join.h"
#include "device/error.h"

namespace plait {
namespace {

constexpr std::string_view kLossNames[] = {"cross_entropy", "binary_cross_entropy", "mse"};

Shape WithoutAxis(Shape shape, int axis) {
  shape.erase(shape.begin() + axis);
  return shape;
}

bool SameSamples(Dims a, Dims b) { return Squeezed(a.subspan(1)) == Squeezed(b.subspan(1)); }

// A tensor's elements as rows along `axis`.
class ClassRows {
 public:
  ClassRows(const Tensor& tensor, int axis)
      : values_(tensor.ToDoubles()),
        classes_(tensor.shape()[axis]),
        stride_(NumElements(Dims(tensor.shape()).subspan(axis + 1))) {}

  int64_t size() const { return std::ssize(values_) / classes_; }

  int64_t ArgMax(int64_t row) const {
    int64_t best = 0;
    for (int64_t i = 1; i < classes_; ++i) best = At(row, i) > At(row, best) ? i : best;
    return best;
  }

  double Sum(int64_t row) const {
    double sum = 0;
    for (int64_t i = 0; i < classes_; ++i) sum += At(row, i);
    return sum;
  }

 private:
  double At(int64_t row, int64_t i) const {
    return values_[(row / stride_ * classes_ + i) * stride_ + row % stride_];
  }

  std::vector<double> values_;
  int64_t classes_, stride_;
};

absl::Status CheckSums(const Column& labels, int axis) {
  constexpr double kTolerance = 0.01;  // Enough for probabilities that were saved in 16 bits.
  const auto [first, count] = labels.checked.Of(labels.samples());
  for (int64_t sample = first; sample < first + count; ++sample) {
    const ClassRows rows(labels.values.Slice(0, sample, 1), axis);
    for (int64_t row = 0; row < rows.size(); ++row) {
      if (std::abs(rows.Sum(row) - 1) <= kTolerance) continue;
      return Invalid(labels.source, ": the probabilities of sample ", sample, " add up to ",
                     rows.Sum(row), ", not 1. For several labels to a sample, use --loss ",
                     Name(Loss::kBinaryCrossEntropy));
    }
  }
  return absl::OkStatus();
}

}  // namespace

std::string_view Name(Loss loss) { return kLossNames[static_cast<int>(loss)]; }

absl::StatusOr<Loss> ParseLoss(std::string_view text) {
  const auto* found = std::ranges::find(kLossNames, text);
  if (found != std::end(kLossNames)) return static_cast<Loss>(found - kLossNames);
  return Invalid("expected one of ", absl::StrJoin(kLossNames, ", "), ", not \"", text, "\"");
}

absl::StatusOr<Objective> MatchLabels(Loss loss, const TensorType& output, const Column& labels,
                                      std::optional<int> class_axis) {
  Input declared{.dtype = output.dtype, .shape = output.shape};
  declared.shape->front() = kAnySize;
  const std::string both = absl::StrCat("the output is ", declared.TypeString(), ", and ",
                                        labels.source, " is ", labels.values.type().ToString());
  const bool alike = SameSamples(output.shape, labels.values.shape());
  if (loss != Loss::kCrossEntropy) {
    if (alike) return Objective{loss};
    return Invalid(Name(loss), " needs one label for each value of the output, but ", both);
  }
  if (NumElements(Dims(output.shape).subspan(1)) < 2) {
    return Invalid(Name(loss), " needs an output of two classes or more, but ", both,
                   ". Use --loss ", Name(Loss::kBinaryCrossEntropy), " or ",
                   Name(Loss::kSquaredError));
  }
  std::vector<int> fitting;
  for (int axis = 1; axis < output.rank(); ++axis) {
    if (output.shape[axis] < 2 || axis != class_axis.value_or(axis)) continue;
    if (alike || SameSamples(WithoutAxis(output.shape, axis), labels.values.shape())) {
      fitting.push_back(axis);
    }
  }
  if (fitting.size() == 1) return Objective{loss, !alike, fitting[0], output.shape[fitting[0]]};
  if (fitting.empty()) {
    return Invalid(Name(loss), " needs a class for each row of classes, or a probability for each ",
                   "class", class_axis ? absl::StrCat(" along axis ", *class_axis) : "", ", but ",
                   both);
  }
  return Invalid(both, ", so the classes could lie along axis ", absl::StrJoin(fitting, " or "),
                 ": say which with --class-axis");
}

absl::Status FitLabels(const Objective& objective, const TensorType& output, Column& labels) {
  Input wanted{"labels", output.dtype, output.shape};
  if (objective.labels_are_classes) {
    RETURN_IF_ERROR(CheckClasses(objective, labels));
    return Fit(labels, {"labels", DType::kInt64, WithoutAxis(output.shape, objective.class_axis)});
  }
  if (objective.loss == Loss::kSquaredError) {
    RETURN_IF_ERROR(
        CheckValues(labels, [](double x) { return std::isfinite(x); }, "finite labels"));
    return Fit(labels, wanted);
  }
  RETURN_IF_ERROR(CheckValues(
      labels, [](double x) { return x >= 0 && x <= 1; },
      absl::StrCat("labels from 0 to 1 for ", Name(objective.loss))));
  RETURN_IF_ERROR(Fit(labels, wanted));
  if (objective.loss == Loss::kBinaryCrossEntropy) return absl::OkStatus();
  return CheckSums(labels, objective.class_axis);
}

absl::Status CheckClasses(const Objective& objective, const Column& labels) {
  const int64_t classes = objective.classes;
  const auto is_class = [&](double x) { return x >= 0 && x < classes && x == std::trunc(x); };
  return CheckValues(
      labels, [&](double x) { return is_class(x) || x == objective.ignored; },
      absl::StrCat("one of the model's ", classes, " classes, a whole number from 0 to ",
                   classes - 1));
}

void CountRight(const Objective& objective, const Tensor& output, const Tensor& labels,
                Tally& tally) {
  const auto count = [&](bool right) {
    tally.right += right;
    ++tally.answers;
  };
  if (objective.loss == Loss::kBinaryCrossEntropy) {
    const std::vector<double> guesses = output.ToDoubles(), truths = labels.ToDoubles();
    for (size_t i = 0; i < truths.size(); ++i) {
      count((guesses[i] > objective.threshold) == (truths[i] > 0.5));
    }
  } else if (objective.labels_are_classes) {
    const ClassRows guesses(output, objective.class_axis);
    const std::vector<int64_t> truths = labels.ToInts();
    for (int64_t row = 0; row < guesses.size(); ++row) {
      if (truths[row] == objective.ignored) continue;
      count(guesses.ArgMax(row) == truths[row]);
    }
  } else if (objective.loss == Loss::kCrossEntropy) {
    const ClassRows guesses(output, objective.class_axis), truths(labels, objective.class_axis);
    for (int64_t row = 0; row < guesses.size(); ++row) {
      count(guesses.ArgMax(row) == truths.ArgMax(row));
    }
  }
}

}  // namespace plait
