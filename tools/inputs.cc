#include "tools/inputs.h"

#include <algorithm>
#include <filesystem>
#include <random>
#include <string>
#include <system_error>
#include <utility>

#include "absl/functional/function_ref.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "device/cpu/cpu_platform.h"
#include "device/error.h"
#include "formats/npy.h"
#include "tensor/complex.h"
#include "tensor/narrow.h"
#include "tensor/sequence.h"
#include "tensor/sparse.h"
#include "tools/sparse_folder.h"
#include "tools/tensor_folder.h"
#include "tools/terminal.h"

namespace plait {
namespace {

std::string Describe(const Input& input) {
  return absl::StrCat("\"", Printable(input.name), "\" (", input.TypeString(), ")");
}

// Sorts arguments of the form NAME=VALUE by input. Either side may hold "=", so the longest of the
// declared names that fits is taken.
absl::StatusOr<PerInput> Match(std::string_view flag, absl::Span<const std::string> arguments,
                               absl::Span<const Input> inputs) {
  PerInput values(inputs.size());
  for (const std::string& argument : arguments) {
    const Input* best = nullptr;
    for (const Input& input : inputs) {
      if (!argument.starts_with(input.name + "=")) continue;
      if (best == nullptr || input.name.size() > best->name.size()) best = &input;
    }
    if (best == nullptr) {
      const auto format = [](std::string* out, const Input& input) { *out += Describe(input); };
      return Invalid(flag, ": there is no input \"", argument.substr(0, argument.find('=')),
                     "\"; the model takes ",
                     inputs.empty() ? "none" : absl::StrJoin(inputs, ", ", format));
    }
    std::optional<std::string>& value = values[best - inputs.data()];
    if (value) return Invalid(flag, ": input \"", best->name, "\" is given twice");
    value = argument.substr(best->name.size() + 1);
  }
  return values;
}

absl::Status CheckType(const Input& input, const TensorType& type, std::string_view source) {
  if (input.Accepts(type)) return absl::OkStatus();
  return Invalid("expected ", input.TypeString(), ", but ", source, " is ", type.ToString());
}

absl::StatusOr<Tensor> ReadTensor(const Input& input, const std::string& path) {
  ASSIGN_OR_RETURN(Tensor tensor, ReadNpy(path, input.dtype));
  RETURN_IF_ERROR(CheckType(input, tensor.type(), path));
  return tensor;
}

absl::StatusOr<Tensor> Read(const Input& input, const std::string& path) {
  if (input.sparse) return ReadSparseFolder(path, input.dtype);
  if (!input.sequence) return ReadTensor(input, path);
  ASSIGN_OR_RETURN(const std::vector<std::filesystem::path> paths, ItemPaths(path));
  std::vector<Tensor> items;
  for (const std::filesystem::path& item : paths) {
    ASSIGN_OR_RETURN(items.emplace_back(), ReadTensor(input, item));
  }
  return SequenceOf(std::move(items));
}

// Sets each element, or each part of one, to `next()`. A string is then "0" or "1".
void Fill(const Tensor& tensor, absl::FunctionRef<float()> next) {
  const Tensor parts = PartsOf(tensor);
  const DType dtype = parts.dtype();
  if (dtype == DType::kString) {
    for (std::string_view& text : parts.span<std::string_view>()) text = next() == 0 ? "0" : "1";
  } else if (IsNarrow(dtype)) {
    std::generate_n(parts.data<uint8_t>(), parts.elements(),
                    [&] { return ToNarrow(dtype, next()); });
  } else {
    Visit(dtype, [&]<typename T>() {
      for (T& element : parts.span<T>()) element = static_cast<T>(next());
    });
  }
}

// The type to make `input` up with, where `sizes` is its --shape.
absl::StatusOr<TensorType> TypeToMakeUp(const Input& input,
                                        const std::optional<std::string>& sizes) {
  const std::optional<Shape> shape = sizes ? ParseShape(*sizes) : input.shape;
  if (sizes && !shape) return Invalid("\"", *sizes, "\" is not a shape");
  TensorType type{input.dtype, shape ? *shape : Shape{kAnySize}};
  std::ranges::replace(type.shape, kAnySize, 1);
  RETURN_IF_ERROR(CheckType(input, type, "its --shape"));
  RETURN_IF_ERROR(input.sparse ? CheckSparseShape(type.shape) : type.Validate());
  return type;
}

// About what making up such an input takes. A sparse one has a value and its indices for each row.
double BytesToMakeUp(const Input& input, const TensorType& type) {
  if (!input.sparse || type.elements() == 0) return static_cast<double>(type.bytes());
  return static_cast<double>(HeightOf(type.shape)) * (SizeOf(type.dtype) + 3.0 * sizeof(int64_t));
}

absl::StatusOr<Tensor> MakeUp(const Input& input, const TensorType& type, bool guessed,
                              uint64_t seed) {
  const int64_t entries = input.sparse && type.elements() > 0 ? HeightOf(type.shape) : 0;
  ASSIGN_OR_RETURN(Tensor tensor,
                   Tensor::Allocate(input.sparse ? TensorType{type.dtype, {entries}} : type));

  // Zero is the one index that every table has, and ones are a mask that hides nothing.
  const bool mask = type.dtype == DType::kBool || absl::StrContainsIgnoreCase(input.name, "mask");
  const bool random = !mask && (IsFloat(PartOf(type.dtype)) || IsNarrowFloat(type.dtype));
  std::mt19937_64 generator(seed);
  std::uniform_real_distribution<float> uniform(-1, 1);
  Fill(tensor, [&] { return random ? uniform(generator) : static_cast<float>(mask); });
  PrintNote(absl::StrCat("made up input \"", Printable(input.name), "\": ",
                         input.sequence ? "a sequence of one "
                         : input.sparse ? "an entry in each row of a sparse "
                                        : "",
                         type.ToString(), ", ",
                         random ? "random from -1 to 1"
                         : mask ? "all ones"
                                : "all zeros",
                         guessed ? " (--shape sets its sizes)" : ""));
  if (input.sparse) {
    ASSIGN_OR_RETURN(const Tensor positions, Tensor::Allocate({DType::kInt64, {entries}}));
    const int64_t width = type.shape.back();
    for (int64_t row = 0; row < entries; ++row)
      positions.data<int64_t>()[row] = row * width + row % width;
    return SparseFromArrays(type.shape, {tensor, positions});
  }
  return input.sequence ? SequenceOf({tensor}) : tensor;
}

}  // namespace

absl::StatusOr<PerInput> FindFiles(absl::Span<const Input> inputs,
                                   absl::Span<const std::string> named, const std::string& folder,
                                   const std::string& prefix) {
  ASSIGN_OR_RETURN(PerInput files, Match(prefix + "input", named, inputs));
  if (folder.empty()) return files;
  std::error_code error;
  if (!std::filesystem::is_directory(folder, error)) {
    return Invalid(prefix, "input-dir: ", folder, " is not a folder");
  }
  std::vector<std::string> names;
  for (const Input& input : inputs) names.push_back(input.name);
  ASSIGN_OR_RETURN(const auto paths, TensorPaths(folder, names));
  for (size_t i = 0; i < inputs.size(); ++i) {
    std::filesystem::path path = paths[i];
    // A file in place of a folder is reported as that, and is not taken for nothing.
    if ((inputs[i].sequence || inputs[i].sparse) &&
        (std::filesystem::exists(SequencePath(path), error) ||
         !std::filesystem::exists(path, error))) {
      path = SequencePath(path);
    }
    // A file that is there but cannot be read, such as a broken link, is reported as that.
    const auto type = std::filesystem::symlink_status(path, error).type();
    if (!files[i] && type != std::filesystem::file_type::not_found) files[i] = path.string();
  }
  return files;
}

absl::StatusOr<std::vector<Tensor>> GatherInputs(const Function& function,
                                                 const CliOptions& options, IfMissing if_missing) {
  const absl::Span<const Input> inputs = function.inputs();
  ASSIGN_OR_RETURN(const PerInput files, FindFiles(inputs, options.inputs, options.input_dir, "--"),
                   Within(options.model, _));
  ASSIGN_OR_RETURN(const PerInput shapes, Match("--shape", options.shapes, inputs),
                   Within(options.model, _));
  const auto context = [&](size_t i) {
    return absl::StrCat(options.model, ": input \"", Printable(inputs[i].name), "\"");
  };
  std::vector<Tensor> tensors(inputs.size(), Absent());
  std::vector<std::pair<size_t, TensorType>> to_make_up;
  std::vector<std::string> missing;
  double bytes = 0;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (files[i] && shapes[i]) return Invalid(context(i), ": it has both a file and a --shape");
    if (files[i]) {
      ASSIGN_OR_RETURN(tensors[i], Read(inputs[i], *files[i]), Within(context(i), _));
    } else if (inputs[i].optional && !shapes[i]) {
      continue;
    } else if (if_missing == IfMissing::kMakeUp) {
      ASSIGN_OR_RETURN(TensorType type, TypeToMakeUp(inputs[i], shapes[i]), Within(context(i), _));
      bytes = std::min(bytes + BytesToMakeUp(inputs[i], type), 0x1p62);
      RETURN_IF_ERROR(Within(context(i), CheckHostRoom(static_cast<int64_t>(bytes))));
      to_make_up.emplace_back(i, std::move(type));
    } else {
      missing.push_back(Describe(inputs[i]));
    }
  }
  // Only now, since it takes long to fill inputs that together have no room.
  for (const auto& [i, type] : to_make_up) {
    const bool guessed = !shapes[i] && inputs[i].shape != type.shape;
    ASSIGN_OR_RETURN(tensors[i], MakeUp(inputs[i], type, guessed, options.session.seed + i),
                     Within(context(i), _));
  }
  if (missing.empty()) return tensors;
  return Invalid(options.model, ": missing input ", absl::StrJoin(missing, ", "),
                 ": pass --input NAME=FILE.npy, or put NAME.npy in --input-dir");
}

std::optional<Shape> ParseShape(std::string_view text) {
  Shape shape;
  if (text.empty()) return shape;
  for (std::string_view size : absl::StrSplit(text, absl::ByAnyChar("x,"))) {
    if (!absl::SimpleAtoi(size, &shape.emplace_back()) || shape.back() < 0) return std::nullopt;
  }
  return shape;
}

}  // namespace plait
