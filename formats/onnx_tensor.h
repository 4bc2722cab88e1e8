// Reads the tensors of one ONNX model.

#ifndef PLAIT_FORMATS_ONNX_TENSOR_H_
#define PLAIT_FORMATS_ONNX_TENSOR_H_

#include <filesystem>
#include <map>
#include <string>
#include <unordered_map>
#include <utility>

#include "absl/status/statusor.h"
#include "formats/mapped_file.h"
#include "tensor/tensor.h"

namespace onnx {
class SparseTensorProto;
class TensorProto;
}  // namespace onnx

namespace plait {

// Fails with Unimplemented for a type that ONNX has and Plait lacks.
absl::StatusOr<DType> DTypeFromOnnx(int number);

class OnnxTensorReader {
 public:
  explicit OnnxTensorReader(std::filesystem::path folder) : folder_(std::move(folder)) {}

  // Notes where the raw data of `proto` is. `Read` copies it, and it must last until then.
  void SetRawData(const onnx::TensorProto& proto, Bytes raw) { raw_[&proto] = std::move(raw); }

  // Takes the raw data out of `proto`, so that weights are never held twice.
  absl::StatusOr<Tensor> Read(onnx::TensorProto& proto);
  absl::StatusOr<Tensor> Read(onnx::SparseTensorProto& proto);

 private:
  absl::StatusOr<Tensor> ReadExternal(const onnx::TensorProto& proto, const TensorType& type);

  std::filesystem::path folder_;
  std::map<std::string, Bytes> files_;  // Each is mapped once.
  std::unordered_map<const onnx::TensorProto*, Bytes> raw_;
};

}  // namespace plait

#endif  // PLAIT_FORMATS_ONNX_TENSOR_H_
