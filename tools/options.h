// What the command line asked for. docs/cli.md describes each flag.

#ifndef PLAIT_TOOLS_OPTIONS_H_
#define PLAIT_TOOLS_OPTIONS_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "api/session.h"
#include "train/task.h"
#include "train/weights.h"

namespace plait {

// Where the samples of a set are. Each field counts for the inputs that those before it leave.
struct DataFiles {
  friend bool operator==(const DataFiles&, const DataFiles&) = default;

  std::string labels;
  std::vector<std::string> inputs;  // NAME=FILE
  std::string input_dir;
  std::string data;
};

struct TrainFlags {
  DataFiles training, validation;
  std::string output;
  Freezing freezing;
  TaskOptions task;
  std::optional<int64_t> epochs, checkpoint_every;
  std::string program_path;
  bool list = false;
  bool resume = false;
  bool overwrite = false;
  bool alone = false;
  std::optional<double> rank_timeout;
};

struct CliOptions {
  std::string model;
  std::string entry;
  std::vector<std::string> fetch;
  std::string devices = "cpu";
  SessionOptions session;
  std::string trace_path;

  std::vector<std::string> inputs;  // NAME=FILE
  std::vector<std::string> shapes;  // NAME=1x128
  std::string input_dir;
  std::string output_dir;

  int64_t steps = 0;  // 0 for the command's default.
  bool json = false;
  bool profile = false;
  std::string html_path;
  std::string dot_path;
  std::string destination;  // Of `convert`.
  TrainFlags train;
};

}  // namespace plait

#endif  // PLAIT_TOOLS_OPTIONS_H_
