// The command line.

#ifndef TRAINING_SERVICE_OPTIONS_H_
#define TRAINING_SERVICE_OPTIONS_H_

#include <cstdint>
#include <string>

namespace service {

struct Options {
  std::string model;
  std::string checkpoint;
  std::string host = "127.0.0.1";
  std::string device = "cpu";
  int64_t port = 8080;
  int64_t threads = 0;
  int64_t checkpoint_every = 100;
  int64_t max_request_bytes = 8 << 20;
  int64_t max_memory_bytes = 0;
  int64_t timeout_ms = 60'000;
};

// Ends the process after --help, and with status 2 on bad usage.
Options ParseOptions(int argc, char** argv);

}  // namespace service

#endif  // TRAINING_SERVICE_OPTIONS_H_
