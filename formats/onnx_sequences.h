// PyTorch exports `split` and `chunk` by way of a sequence, which would end a plan and stop
// gradients.

#ifndef PLAIT_FORMATS_ONNX_SEQUENCES_H_
#define PLAIT_FORMATS_ONNX_SEQUENCES_H_

#include <string_view>

#include "formats/program.h"

namespace plait {

// What is made in place of a sequence has its name, then this, and then a number.
inline constexpr std::string_view kCutMark = ".cut.";

// Removes each SplitToSequence of constant sizes that is only read by SequenceAt ops at constant
// positions, and cuts those pieces with ordinary ops. No two ops of `model` assign one name, in any
// blocks.
void SliceSplitSequences(Program& model);

}  // namespace plait

#endif  // PLAIT_FORMATS_ONNX_SEQUENCES_H_
