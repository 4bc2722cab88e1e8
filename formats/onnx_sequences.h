// Programs have no sequences, but PyTorch exports `split` and `chunk` by way of one.

#ifndef PLAIT_FORMATS_ONNX_SEQUENCES_H_
#define PLAIT_FORMATS_ONNX_SEQUENCES_H_

#include "formats/program.h"

namespace plait {

// Removes each SplitToSequence of constant sizes that is only read by SequenceAt ops at constant
// positions, and makes those Slices. `model` has one block, which assigns each variable once.
void SliceSplitSequences(Program& model);

}  // namespace plait

#endif  // PLAIT_FORMATS_ONNX_SEQUENCES_H_
