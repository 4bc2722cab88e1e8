#include "options.h"

#include <getopt.h>

#include <charconv>
#include <cstdlib>
#include <iomanip>
#include <iostream>
#include <string_view>
#include <vector>

namespace service {
namespace {

// Sets either `text`, or `number` to something from 0 to `most`.
struct Flag {
  const char* name;
  const char* purpose;
  std::string Options::* text = nullptr;
  int64_t Options::* number = nullptr;
  int64_t most = INT64_MAX;
};

constexpr Flag kFlags[] = {
    {"host", "the address to listen on; there is no authentication", &Options::host},
    {"port", "0 picks a free one", nullptr, &Options::port, 65535},
    {"device", "cpu, cuda[:N] or opencl[:N]", &Options::device},
    {"threads", "0 for every processor", nullptr, &Options::threads, 1024},
    {"checkpoint-every", "steps between checkpoints; 0 for none", nullptr,
     &Options::checkpoint_every},
    {"max-request-bytes", "the largest body", nullptr, &Options::max_request_bytes},
    {"max-memory-bytes", "a cap on the session's memory; 0 for none", nullptr,
     &Options::max_memory_bytes},
    {"timeout-ms", "how long a run may take; 0 for no limit", nullptr, &Options::timeout_ms,
     INT32_MAX},
};

[[noreturn]] void ExitWithUsage(int status) {
  std::ostream& out = status == 0 ? std::cout : std::cerr;
  out << "usage: training_service MODEL CHECKPOINT [--FLAG VALUE]...\n\n"
      << "Trains and serves MODEL over HTTP, resuming from CHECKPOINT if that exists.\n\n";
  const Options defaults;
  for (const Flag& flag : kFlags) {
    out << "  --" << std::left << std::setw(20) << flag.name << flag.purpose << " (default "
        << (flag.text ? defaults.*flag.text : std::to_string(defaults.*flag.number)) << ")\n";
  }
  std::exit(status);
}

void Set(const Flag& flag, std::string_view value, Options& options) {
  if (flag.text != nullptr) {
    options.*flag.text = value;
    if (!value.empty()) return;
    std::cerr << "--" << flag.name << " may not be empty\n";
    ExitWithUsage(2);
  }
  int64_t& number = options.*flag.number;
  const auto [end, error] = std::from_chars(value.data(), value.data() + value.size(), number);
  if (error == std::errc() && *end == '\0' && 0 <= number && number <= flag.most) return;
  std::cerr << "--" << flag.name << " takes a number from 0 to " << flag.most << "\n";
  ExitWithUsage(2);
}

}  // namespace

Options ParseOptions(int argc, char** argv) {
  std::vector<option> table;
  for (const Flag& flag : kFlags) {
    table.push_back({flag.name, required_argument, nullptr, static_cast<int>(table.size())});
  }
  table.push_back({"help", no_argument, nullptr, 'h'});
  table.push_back({});

  Options options;
  for (int found; (found = getopt_long(argc, argv, "h", table.data(), nullptr)) != -1;) {
    if (found >= std::ssize(kFlags)) ExitWithUsage(found == 'h' ? 0 : 2);
    Set(kFlags[found], optarg, options);
  }
  if (argc - optind != 2) ExitWithUsage(2);
  options.model = argv[optind];
  options.checkpoint = argv[optind + 1];
  return options;
}

}  // namespace service
