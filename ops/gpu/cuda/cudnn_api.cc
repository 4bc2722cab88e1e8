#include "ops/gpu/cuda/cudnn_api.h"

#include <algorithm>
#include <array>
#include <ranges>

#include "device/error.h"

namespace plait::gpu {

absl::StatusOr<CudnnApi> CudnnApi::Open() {
  // cuDNN asks for cuBLASLt by name, and finds it anywhere once it is loaded. Without it, it only
  // has fewer engines. It needs NVRTC too, which every context has loaded.
  cuda::OpenToolkitLibrary(absl::StrCat("libcublasLt.so.", CUDART_VERSION / 1000)).IgnoreError();
  ASSIGN_OR_RETURN(SharedLibrary library,
                   cuda::OpenToolkitLibrary(absl::StrCat("libcudnn.so.", CUDNN_MAJOR)));
  CudnnApi table;
  PLAIT_CUDNN_FUNCTIONS(PLAIT_CUDA_BIND)
  RETURN_IF_ERROR(library.status());
  return table;
}

absl::Status CudnnApi::Check(cudnnStatus_t status) const {
  if (status == CUDNN_STATUS_SUCCESS) return absl::OkStatus();
  absl::StatusCode code = absl::StatusCode::kInternal;
  const int category = CUDNN_STATUS_CATEGORY(status);
  // It reports some of its limits as bad parameters.
  if (category == CUDNN_STATUS_NOT_SUPPORTED || category == CUDNN_STATUS_BAD_PARAM) {
    code = absl::StatusCode::kUnimplemented;
  } else if (status == CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED ||
             status == CUDNN_STATUS_INTERNAL_ERROR_HOST_ALLOCATION_FAILED) {
    code = absl::StatusCode::kResourceExhausted;
  }
  std::array<char, 512> detail = {};
  cudnnGetLastErrorString(detail.data(), detail.size() - 1);
  return {code, absl::StrCat("cuDNN failed with ", cudnnGetErrorString(status),
                             detail[0] == '\0' ? "" : ": ", detail.data())};
}

Descriptors::~Descriptors() {
  for (Descriptor descriptor : std::views::reverse(owned_)) {
    api_.cudnnBackendDestroyDescriptor(descriptor.raw);
  }
}

Descriptor Descriptors::Blank(cudnnBackendDescriptorType_t type) {
  Descriptor descriptor;
  if (status_.ok()) status_ = api_.Check(api_.cudnnBackendCreateDescriptor(type, &descriptor.raw));
  if (status_.ok()) owned_.push_back(descriptor);
  return descriptor;
}

Descriptor Descriptors::Make(cudnnBackendDescriptorType_t type,
                             absl::Span<const CudnnField> fields) {
  const Descriptor descriptor = Blank(type);
  for (const CudnnField& field : fields) {
    if (!status_.ok()) break;
    status_ = api_.Check(api_.cudnnBackendSetAttribute(descriptor.raw, field.name, field.tag,
                                                       field.count, field.values));
  }
  if (status_.ok()) status_ = api_.Check(api_.cudnnBackendFinalize(descriptor.raw));
  return descriptor;
}

int64_t Descriptors::Read(Descriptor from, cudnnBackendAttributeName_t name,
                          cudnnBackendAttributeType_t tag, int64_t most, void* values) {
  if (!status_.ok()) return 0;
  int64_t count = 0;
  status_ = api_.Check(api_.cudnnBackendGetAttribute(from.raw, name, tag, most, &count, values));
  if (!status_.ok()) return 0;
  return values == nullptr ? count : std::min(count, most);
}

int64_t Descriptors::Count(Descriptor from, cudnnBackendAttributeName_t name) {
  return Read(from, name, CudnnTag<Descriptor>(), 0, nullptr);
}

// cuDNN fills in descriptors that its caller has made.
std::vector<Descriptor> Descriptors::GetDescriptors(Descriptor from,
                                                    cudnnBackendAttributeName_t name,
                                                    cudnnBackendDescriptorType_t type,
                                                    int64_t most) {
  if (most == 0) return {};
  std::vector<Descriptor> descriptors(most);
  for (Descriptor& descriptor : descriptors) descriptor = Blank(type);
  descriptors.resize(Read(from, name, CudnnTag<Descriptor>(), most, descriptors.data()));
  return descriptors;
}

}  // namespace plait::gpu
