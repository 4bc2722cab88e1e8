#include "tools/inputs.h"

#include <algorithm>
#include <filesystem>
#include <string>
#include <system_error>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "api/made_up_inputs.h"
#include "device/error.h"
#include "device/printable.h"
#include "formats/npy.h"
#include "tensor/sequence.h"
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

absl::StatusOr<GatheredInputs> GatherInputs(const Function& function, const CliOptions& options,
                                            IfMissing if_missing) {
  const absl::Span<const Input> inputs = function.inputs();
  ASSIGN_OR_RETURN(const PerInput files, FindFiles(inputs, options.inputs, options.input_dir, "--"),
                   Within(options.model, _));
  ASSIGN_OR_RETURN(const PerInput shapes, Match("--shape", options.shapes, inputs),
                   Within(options.model, _));
  std::vector<Tensor> tensors(inputs.size(), Absent());
  std::vector<WantedInput> wanted;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const std::string context =
        absl::StrCat(options.model, ": input \"", Printable(inputs[i].name), "\"");
    if (files[i] && shapes[i]) return Invalid(context, ": it has both a file and a --shape");
    if (files[i]) {
      ASSIGN_OR_RETURN(tensors[i], Read(inputs[i], *files[i]), Within(context, _));
    } else if (shapes[i]) {
      const std::optional<Shape> shape = ParseShape(*shapes[i]);
      if (!shape) return Invalid(context, ": \"", *shapes[i], "\" is not a shape");
      RETURN_IF_ERROR(
          Within(context, CheckType(inputs[i], {inputs[i].dtype, *shape}, "its --shape")));
      wanted.push_back({i, shape});
    } else if (!inputs[i].optional) {
      wanted.push_back({i});
    }
  }
  if (if_missing == IfMissing::kRefuse && !wanted.empty()) {
    const auto format = [&](std::string* out, const WantedInput& input) {
      *out += Describe(inputs[input.index]);
    };
    return Invalid(options.model, ": missing input ", absl::StrJoin(wanted, ", ", format),
                   ": pass --input NAME=FILE.npy, or put NAME.npy in --input-dir");
  }
  ASSIGN_OR_RETURN(const std::vector<std::string> descriptions,
                   MakeUpInputs(inputs, wanted, options.session.seed, absl::MakeSpan(tensors)),
                   Within(options.model, _));
  for (size_t i = 0; const auto& [index, shape] : wanted) {
    const std::optional<Shape>& declared = inputs[index].shape;
    const bool guessed = !shape && (!declared || std::ranges::count(*declared, kAnySize) > 0);
    PrintNote(absl::StrCat("made up input \"", Printable(inputs[index].name),
                           "\": ", descriptions[i++], guessed ? " (--shape sets its sizes)" : ""));
  }
  return GatheredInputs{std::move(tensors), !wanted.empty()};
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
