#include "tools/sparse_folder.h"

#include <algorithm>
#include <string_view>
#include <system_error>
#include <utility>

#include "device/error.h"
#include "formats/npy.h"
#include "tensor/sparse.h"

namespace plait {
namespace {

struct SparseFormat {
  std::string_view name;
  const char* rows;
  const char* columns;
};

// In the order of SparseLayout. COO that is no matrix has one file of coordinates instead.
constexpr SparseFormat kSparseFormats[] = {{"coo", "row.npy", "col.npy"},
                                           {"csr", "indptr.npy", "indices.npy"},
                                           {"csc", "indices.npy", "indptr.npy"}};

absl::StatusOr<SparseLayout> ReadLayout(const std::filesystem::path& path) {
  ASSIGN_OR_RETURN(const Tensor name, ReadNpy(path));
  const bool text = name.dtype() == DType::kString && name.elements() == 1;
  const auto* format = std::ranges::find(kSparseFormats, text ? *name.data<std::string_view>() : "",
                                         &SparseFormat::name);
  if (format == std::end(kSparseFormats))
    return Invalid(path.string(), ": expected \"csr\", \"csc\" or \"coo\"");
  return static_cast<SparseLayout>(format - kSparseFormats);
}

}  // namespace

absl::StatusOr<Tensor> ReadSparseFolder(const std::filesystem::path& folder, DType dtype) {
  if (std::error_code error; !std::filesystem::is_directory(folder, error)) {
    return Invalid(folder.string(), ": a sparse tensor is a folder: unzip into one what ",
                   "scipy.sparse.save_npz writes");
  }
  SparseTensor parts;
  ASSIGN_OR_RETURN(parts.layout, ReadLayout(folder / "format.npy"));
  ASSIGN_OR_RETURN(parts.values, ReadNpy(folder / "data.npy", dtype));
  ASSIGN_OR_RETURN(const Tensor shape, ReadNpy(folder / "shape.npy"));
  if (!IsInteger(shape.dtype())) return Invalid(folder.string(), ": its shape is not integers");
  for (int64_t size : shape.ToInts()) parts.shape.push_back(size);
  if (parts.layout == SparseLayout::kCoo && parts.shape.size() != 2) {
    ASSIGN_OR_RETURN(const Tensor by_axis, ReadNpy(folder / "coords.npy"));
    if (by_axis.rank() != 2) return Invalid(folder.string(), ": its coords are not a matrix");
    return SparseFromArrays(parts.shape, {parts.values, by_axis.Transpose({1, 0})});
  }
  const SparseFormat& format = kSparseFormats[static_cast<int>(parts.layout)];
  ASSIGN_OR_RETURN(parts.rows, ReadNpy(folder / format.rows));
  ASSIGN_OR_RETURN(parts.columns, ReadNpy(folder / format.columns));
  return MakeSparse(std::move(parts));
}

absl::StatusOr<std::vector<NamedTensor>> SparseFiles(const Tensor& value) {
  const SparseTensor& sparse = AsSparse(value);
  const SparseFormat& format = kSparseFormats[static_cast<int>(sparse.layout)];
  std::vector<NamedTensor> files = {{"format.npy", Tensor::Scalar(format.name)},
                                    {"shape.npy", Tensor::Vector<int64_t>(sparse.shape)},
                                    {"_is_array.npy", Tensor::Scalar(true)},
                                    {"data.npy", sparse.values}};
  if (sparse.layout == SparseLayout::kCoo && value.rank() != 2) {
    ASSIGN_OR_RETURN(const Tensor coordinates, CoordinatesOf(sparse));
    files.push_back({"coords.npy", coordinates.Transpose({1, 0})});
  } else {
    files.push_back({format.rows, sparse.rows});
    files.push_back({format.columns, sparse.columns});
  }
  return files;
}

}  // namespace plait
