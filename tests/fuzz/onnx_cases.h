// ONNX's own test cases, which between them have every op.

#ifndef PLAIT_TESTS_FUZZ_ONNX_CASES_H_
#define PLAIT_TESTS_FUZZ_ONNX_CASES_H_

#include <algorithm>
#include <filesystem>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "onnx/onnx_pb.h"
#include "tests/fuzz/scratch.h"

namespace plait::fuzz {

// The small models under `folder`, or none if that is empty. Each input that is a tensor also has
// an initializer, with the case's data.
inline std::vector<onnx::ModelProto> OnnxCases(const std::filesystem::path& folder) {
  constexpr size_t kLargestCase = 8000;
  if (folder.empty()) return {};
  std::vector<std::filesystem::path> paths(std::filesystem::recursive_directory_iterator(folder),
                                           {});
  std::ranges::sort(paths);
  std::vector<onnx::ModelProto> models;
  for (const std::filesystem::path& path : paths) {
    onnx::ModelProto model;
    if (path.filename() != "model.onnx" || !model.ParseFromString(ContentsOf(path))) continue;
    onnx::GraphProto& graph = *model.mutable_graph();
    for (int i = 0; i < graph.input_size(); ++i) {
      const auto data = path.parent_path() / absl::StrCat("test_data_set_0/input_", i, ".pb");
      onnx::TensorProto tensor;
      if (!graph.input(i).type().has_tensor_type() || !std::filesystem::exists(data) ||
          !tensor.ParseFromString(ContentsOf(data))) {
        continue;
      }
      tensor.set_name(graph.input(i).name());
      *graph.add_initializer() = std::move(tensor);
    }
    if (model.ByteSizeLong() <= kLargestCase) models.push_back(std::move(model));
  }
  return models;
}

}  // namespace plait::fuzz

#endif  // PLAIT_TESTS_FUZZ_ONNX_CASES_H_
