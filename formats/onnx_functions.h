// The functions that an ONNX model defines, and what inlining each would take.

#ifndef PLAIT_FORMATS_ONNX_FUNCTIONS_H_
#define PLAIT_FORMATS_ONNX_FUNCTIONS_H_

#include <map>
#include <optional>
#include <string_view>
#include <tuple>

#include "absl/status/statusor.h"
#include "formats/onnx_model.h"

namespace plait {

// Roughly the memory that a copy of `message` takes, where `nodes` are its nodes.
double Footprint(const google::protobuf::Message& message, const OnnxNodes& nodes);

class OnnxFunctions {
 public:
  // It points into `model`.
  static absl::StatusOr<OnnxFunctions> Of(const onnx::ModelProto& model);

  // The one that `node` calls, or null.
  const onnx::FunctionProto* Find(const onnx::NodeProto& node) const;

  // The footprint of `function` and of all the calls that it leads to, found in linear time.
  // Refuses recursion.
  absl::StatusOr<double> InlinedFootprint(const onnx::FunctionProto& function, int depth = 0);

 private:
  using Key = std::tuple<std::string_view, std::string_view, std::string_view>;
  static Key KeyOf(std::string_view domain, std::string_view name, std::string_view overload) {
    return {IsDefaultDomain(domain) ? "" : domain, name, overload};
  }

  std::map<Key, const onnx::FunctionProto*> functions_;
  // With no value while it is being found.
  std::map<const onnx::FunctionProto*, std::optional<double>> footprints_;
};

}  // namespace plait

#endif  // PLAIT_FORMATS_ONNX_FUNCTIONS_H_
