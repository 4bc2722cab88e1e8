// The arguments of the commands: their names, their help, and what values they take.

#ifndef PLAIT_TOOLS_FLAGS_H_
#define PLAIT_TOOLS_FLAGS_H_

#include <cstdint>

#include "CLI/CLI.hpp"
#include "tools/options.h"

namespace plait {

// The groups of arguments that a command may take.
enum Takes : uint8_t {
  kSession = 1,  // A model, and how to run it.
  kShapes = 2,
  kSteps = 4,
  kTiming = 8,
  kInAndOut = 16,
  kInputs = 32,
  kTraining = 64,
  kDrawings = 128,
  kCall = kSession | kInputs,
};

// Parsing `app` then fills in `options`, or throws an error of usage.
void AddArguments(CLI::App& app, int takes, CliOptions& options);

}  // namespace plait

#endif  // PLAIT_TOOLS_FLAGS_H_
