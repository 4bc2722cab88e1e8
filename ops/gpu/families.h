// The kernels of a device, by family. Each family has a source file of its name.

#ifndef PLAIT_OPS_GPU_FAMILIES_H_
#define PLAIT_OPS_GPU_FAMILIES_H_

#include <string_view>
#include <vector>

#include "ops/gpu/steps.h"

namespace plait::gpu {

struct DeviceKernel {
  std::string_view op;
  void (*build)(Steps&, const OpContext&);
  // Null if it takes every use of the op.
  bool (*accepts)(const OpContext&) = nullptr;
  // Otherwise an op with an empty input, which has next to nothing to compute, is left to the host.
  bool takes_empty_inputs = false;
};

void AddElementwise(std::vector<DeviceKernel>& table);
void AddReduction(std::vector<DeviceKernel>& table);
void AddNormalization(std::vector<DeviceKernel>& table);
void AddPooling(std::vector<DeviceKernel>& table);
void AddIndexing(std::vector<DeviceKernel>& table);
void AddMovement(std::vector<DeviceKernel>& table);
void AddMatMul(std::vector<DeviceKernel>& table);
void AddConvolution(std::vector<DeviceKernel>& table);
void AddAttention(std::vector<DeviceKernel>& table);
void AddWindowGradient(std::vector<DeviceKernel>& table);
void AddRows(std::vector<DeviceKernel>& table);
void AddUpdate(std::vector<DeviceKernel>& table);
void AddRequirement(std::vector<DeviceKernel>& table);
void AddDropout(std::vector<DeviceKernel>& table);

inline std::vector<DeviceKernel> AllDeviceKernels() {
  std::vector<DeviceKernel> table;
  for (auto add : {AddElementwise, AddReduction, AddNormalization, AddPooling, AddIndexing,
                   AddMovement, AddMatMul, AddConvolution, AddAttention, AddWindowGradient, AddRows,
                   AddUpdate, AddRequirement, AddDropout}) {
    add(table);
  }
  return table;
}

}  // namespace plait::gpu

#endif  // PLAIT_OPS_GPU_FAMILIES_H_
