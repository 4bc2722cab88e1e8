// What the command line asked for. docs/cli.md describes each flag.

#ifndef PLAIT_TOOLS_OPTIONS_H_
#define PLAIT_TOOLS_OPTIONS_H_

#include <cstdint>
#include <string>
#include <vector>

#include "api/session.h"

namespace plait {

struct CliOptions {
  std::string model;
  std::string entry;
  std::vector<std::string> fetch;
  SessionOptions session;

  std::vector<std::string> inputs;  // NAME=FILE
  std::vector<std::string> shapes;  // NAME=1x128
  std::string input_dir;
  std::string output_dir;

  int64_t steps = 0;  // 0 for the command's default.
  bool json = false;
  std::string destination;  // Of `convert`.
};

}  // namespace plait

#endif  // PLAIT_TOOLS_OPTIONS_H_
