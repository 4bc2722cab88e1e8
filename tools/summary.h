// Describes a tensor in a line or two.

#ifndef PLAIT_TOOLS_SUMMARY_H_
#define PLAIT_TOOLS_SUMMARY_H_

#include <string>

#include "tensor/tensor.h"

namespace plait {

// The type of a dense host tensor, then all of its values if they are few; else the first of them,
// and on a second line their range, their mean and how many are NaN. For a sequence, that
// of each of its first items.
std::string Summarize(const Tensor& tensor);

}  // namespace plait

#endif  // PLAIT_TOOLS_SUMMARY_H_
