// An ONNX model without its weights: what importing it drops, kept so that it can be written again
// with other weights.

#ifndef PLAIT_FORMATS_ONNX_OUTLINE_H_
#define PLAIT_FORMATS_ONNX_OUTLINE_H_

#include <filesystem>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "formats/program.h"
#include "formats/staged_file.h"

namespace plait {

// What PyTorch's exporters record about the module that a model came from.
struct TorchOrigins {
  // The first output of the node that `op` was imported from.
  static std::string KeyOf(const Op& op);

  bool exported = false;  // Whether either of them wrote the model.
  // The rest is empty unless the exporter recorded it.
  std::set<std::string> parameters;
  // By initializer: the parameter that it is or was folded from, or "" if it comes from none.
  std::map<std::string, std::string> sources;
  // By an op's key: the path of the module that it is from, such as "encoder.layer.0".
  std::map<std::string, std::string> modules;
  // By an op's key: the parameters that were passed to the call that it is from.
  std::map<std::string, Strings> arguments;
};

class OnnxOutline {
 public:
  // The file is not needed afterwards.
  static absl::StatusOr<OnnxOutline> Read(const std::filesystem::path& path);

  const TorchOrigins& origins() const { return origins_; }
  // The files that hold the model's external data, relative to its folder.
  const std::set<std::string>& data_files() const { return data_files_; }

  // Writes the model as `program` has it. That is its import, which has one block, with any plain
  // constants, and with ops that may have other inputs, have lost attributes or later outputs, or
  // be gone. New ops come first, and have no attributes. If the model had external data, large
  // tensors go in `DataPath(path)`. The files are to be committed in order.
  absl::StatusOr<std::vector<StagedFile>> Stage(const Program& program,
                                                const std::filesystem::path& path) const;
  static std::string DataPath(const std::string& path) { return path + ".data"; }

 private:
  std::string encoded_;
  std::set<std::string> data_files_;
  TorchOrigins origins_;
};

}  // namespace plait

#endif  // PLAIT_FORMATS_ONNX_OUTLINE_H_
