// Samples in files: each tensor holds the whole set along its first axis.

#ifndef PLAIT_TRAIN_DATA_SET_H_
#define PLAIT_TRAIN_DATA_SET_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "formats/program.h"

namespace plait {

// One rank's part of some samples.
struct Share {
  struct Range {
    int64_t begin, count;
  };

  Range Of(int64_t samples) const;

  int rank = 0;
  int ranks = 1;
  int64_t unit = 1;  // The samples go in whole runs of this many.
};

// One input of every sample.
struct Column {
  int64_t samples() const { return values.shape()[0]; }

  std::string source;            // For messages: the file, and the tensor if it is one of several.
  Tensor values;                 // Mapped, wherever the file allows. It has at least one sample.
  DType dtype = values.dtype();  // What batches are converted to.
  Share checked;  // The samples whose values are looked at. Other ranks see to the rest.
};

// Reads a .npy file, or from a .safetensors file the tensor `name`. With `or_only`, a file of just
// one tensor will do whatever that is called.
absl::StatusOr<Column> ReadColumn(const std::string& path, std::string_view name, bool or_only);

// Refuses an input that no column could be fitted to: a sequence, or one that is not plain.
absl::Status CheckFeedable(const Input& input);

// Makes `column`'s batches fit `input`, but for the size of their first axis. It adds or drops axes
// of size 1, and converts the dtype if that does no more to any value than round a float.
absl::Status Fit(Column& column, const Input& input);

// Refuses the first value that is not `allowed`, naming its sample and saying what was `expected`.
absl::Status CheckValues(const Column& column, absl::FunctionRef<bool(double)> allowed,
                         std::string_view expected);

// `shape` without its axes of size 1. Two that agree in this hold their elements in one order.
Shape Squeezed(Dims shape);

struct DataSet {
  // Takes every sample. Refuses columns that differ in their number.
  static absl::StatusOr<DataSet> Of(std::vector<Column> columns);

  // One tensor for each column, of the samples at `picks`.
  absl::StatusOr<std::vector<Tensor>> Batch(absl::Span<const int64_t> picks) const;
  // A batch of the first `count` samples, which starts over if there are too few.
  absl::StatusOr<std::vector<Tensor>> Probe(int64_t count) const;

  // The same samples, with only the first `count` of the columns.
  DataSet FirstColumns(size_t count) const {
    return {{columns.begin(), columns.begin() + count}, rows};
  }

  std::vector<Column> columns;
  std::vector<int64_t> rows;  // The samples of the columns that belong to the set.
};

// Permutes `rows` by `seed` and `round` alone, in the same way on every platform.
void Shuffle(std::vector<int64_t>& rows, uint64_t seed, int64_t round);

// Moves a `fraction` of the samples of `set`, chosen by `seed`, to the result.
absl::StatusOr<DataSet> HoldOut(DataSet& set, double fraction, uint64_t seed);

}  // namespace plait

#endif  // PLAIT_TRAIN_DATA_SET_H_
