#include "train/data_set.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <random>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "device/error.h"
#include "formats/npy.h"
#include "formats/safetensors.h"
#include "graph/replicas/batch.h"

namespace plait {
namespace {

constexpr std::string_view kOnlyPlain =
    "a data set holds only bools, integers of 8 bits or more, and floats of 16 or more";

absl::StatusOr<Column> ReadNamedColumn(const std::string& path, std::string_view name,
                                       bool or_only) {
  ASSIGN_OR_RETURN(const Bytes file, MapFile(path));
  ASSIGN_OR_RETURN(const std::vector<NamedTensor> tensors, ParseSafetensors(file));
  if (or_only && tensors.size() == 1) return Column{path, tensors[0].value};
  const auto found = std::ranges::find(tensors, name, &NamedTensor::name);
  if (found != tensors.end()) return Column{absl::StrCat(path, " (", name, ")"), found->value};
  const auto quote = [](std::string* out, const NamedTensor& tensor) {
    absl::StrAppend(out, "\"", tensor.name, "\"");
  };
  return Invalid("there is no tensor \"", name, "\"; the file has ",
                 tensors.empty() ? "none" : absl::StrJoin(tensors, ", ", quote));
}

absl::Status CheckConversion(const Column& column) {
  // Values are converted by way of a double, which holds integers exactly up to here.
  constexpr double kLargestExact = 0x1p53 - 1;
  return Visit(column.dtype, [&]<typename T>() {
    if constexpr (std::is_integral_v<T>) {
      const double least = std::max<double>(std::numeric_limits<T>::min(), -kLargestExact);
      const double most = std::min<double>(std::numeric_limits<T>::max(), kLargestExact);
      return CheckValues(
          column, [&](double x) { return x >= least && x <= most && x == std::trunc(x); },
          absl::StrCat("whole numbers that fit in ", Name(column.dtype)));
    } else {
      return CheckValues(
          column,
          [](double x) {
            return !std::isfinite(x) || std::isfinite(static_cast<double>(static_cast<T>(x)));
          },
          absl::StrCat("numbers that fit in ", Name(column.dtype)));
    }
  });
}

absl::StatusOr<Tensor> Pick(const Column& column, absl::Span<const int64_t> picks) {
  TensorType type = column.values.type();
  type.shape[0] = std::ssize(picks);
  ASSIGN_OR_RETURN(Tensor batch, Tensor::Allocate(type));
  const int64_t bytes = column.values.bytes() / column.samples();
  for (size_t i = 0; i < picks.size(); ++i) {
    std::copy_n(column.values.data<char>() + picks[i] * bytes, bytes,
                batch.data<char>() + i * bytes);
  }
  if (column.dtype == type.dtype) return batch;
  ASSIGN_OR_RETURN(Tensor converted, Tensor::Allocate({column.dtype, type.shape}));
  const std::vector<double> values = batch.ToDoubles();
  Visit(column.dtype, [&]<typename T>() {
    std::ranges::transform(values, converted.data<T>(), [](double x) { return static_cast<T>(x); });
  });
  return converted;
}

}  // namespace

Share::Range Share::Of(int64_t samples) const {
  const auto start = [&](int part) { return StartOfShare(samples / unit, ranks, part) * unit; };
  return {start(rank), start(rank + 1) - start(rank)};
}

absl::StatusOr<Column> ReadColumn(const std::string& path, std::string_view name, bool or_only) {
  Column column{path};
  if (absl::EndsWithIgnoreCase(path, ".safetensors")) {
    ASSIGN_OR_RETURN(column, ReadNamedColumn(path, name, or_only), Within(path, _));
  } else {
    ASSIGN_OR_RETURN(column.values, ReadNpy(path));
    column.dtype = column.values.dtype();
  }
  if (!IsPlain(column.dtype)) {
    return Unsupported(column.source, " is ", column.values.type().ToString(), ", but ",
                       kOnlyPlain);
  }
  if (column.values.rank() > 0 && column.samples() > 0) return column;
  return Invalid(column.source, " is ", column.values.type().ToString(),
                 ", so it has no samples along a first axis");
}

absl::Status CheckFeedable(const Input& input) {
  if (!input.sequence && !input.sparse && IsPlain(input.dtype)) return absl::OkStatus();
  return Unsupported("input \"", input.name, "\" is ", input.TypeString(), ", but ", kOnlyPlain);
}

absl::Status Fit(Column& column, const Input& input) {
  RETURN_IF_ERROR(CheckFeedable(input));
  if (input.shape) {
    TensorType type = {input.dtype, column.values.shape()};
    const Dims declared = Dims(*input.shape).subspan(std::min<size_t>(1, input.shape->size()));
    if (Squeezed(declared) == Squeezed(Dims(type.shape).subspan(1))) {
      type.shape = {column.samples()};
      std::ranges::copy(declared, std::back_inserter(type.shape));
    }
    const Shape fitted = type.shape;
    if (!input.shape->empty()) type.shape[0] = input.shape->front();
    if (!input.Accepts(type)) {
      return Invalid("input \"", input.name, "\" is ", input.TypeString(), ", but ", column.source,
                     " is ", column.values.type().ToString(),
                     ": the first axis counts the samples, and the others must agree");
    }
    column.values = column.values.Reshape(fitted);
  }
  column.dtype = input.dtype;
  return column.dtype == column.values.dtype() ? absl::OkStatus() : CheckConversion(column);
}

absl::Status CheckValues(const Column& column, absl::FunctionRef<bool(double)> allowed,
                         std::string_view expected) {
  constexpr int64_t kChunk = 4096;
  const auto [first, samples] = column.checked.Of(column.samples());
  const int64_t count = column.values.elements() / column.samples() * samples;
  const Tensor flat = column.values.Slice(0, first, samples).Reshape({count});
  for (int64_t start = 0; start < count; start += kChunk) {
    const auto values = flat.Slice(0, start, std::min(kChunk, count - start)).ToDoubles();
    const auto bad = std::ranges::find_if_not(values, allowed);
    if (bad == values.end()) continue;
    const int64_t sample = first + (start + (bad - values.begin())) / (count / samples);
    return Invalid(column.source, ": sample ", sample, " has the value ", *bad, ", but expected ",
                   expected);
  }
  return absl::OkStatus();
}

Shape Squeezed(Dims shape) {
  Shape kept;
  std::ranges::remove_copy(shape, std::back_inserter(kept), 1);
  return kept;
}

absl::StatusOr<DataSet> DataSet::Of(std::vector<Column> columns) {
  if (columns.empty()) return Invalid("there are no inputs to hold samples");
  for (const Column& column : columns) {
    if (column.samples() == columns[0].samples()) continue;
    return Invalid(columns[0].source, " has ", columns[0].samples(), " samples, but ",
                   column.source, " has ", column.samples());
  }
  std::vector<int64_t> rows(columns[0].samples());
  std::iota(rows.begin(), rows.end(), 0);
  return DataSet{std::move(columns), std::move(rows)};
}

absl::StatusOr<std::vector<Tensor>> DataSet::Batch(absl::Span<const int64_t> picks) const {
  std::vector<Tensor> batch(columns.size());
  for (size_t i = 0; i < columns.size(); ++i) {
    ASSIGN_OR_RETURN(batch[i], Pick(columns[i], picks));
  }
  return batch;
}

absl::StatusOr<std::vector<Tensor>> DataSet::Probe(int64_t count) const {
  std::vector<int64_t> picks(count);
  for (int64_t i = 0; i < count; ++i) picks[i] = rows[i % rows.size()];
  return Batch(picks);
}

// The standard fixes this engine and its seeding, but not `std::shuffle` or any distribution.
void Shuffle(std::vector<int64_t>& rows, uint64_t seed, int64_t round) {
  std::seed_seq words{seed, seed >> 32, static_cast<uint64_t>(round)};
  std::mt19937_64 engine(words);
  for (size_t left = rows.size(); left > 1; --left)
    std::swap(rows[left - 1], rows[engine() % left]);
}

absl::StatusOr<DataSet> HoldOut(DataSet& set, double fraction, uint64_t seed) {
  const int64_t total = std::ssize(set.rows);
  const int64_t held = std::llround(fraction * static_cast<double>(total));
  if (held < 1 || held >= total) {
    return Invalid("holding out ", fraction, " of ", total, " samples leaves none to ",
                   held < 1 ? "validate on" : "train on");
  }
  Shuffle(set.rows, seed, -1);
  DataSet result{set.columns, {set.rows.end() - held, set.rows.end()}};
  set.rows.resize(total - held);
  std::ranges::sort(set.rows);
  std::ranges::sort(result.rows);
  return result;
}

}  // namespace plait
