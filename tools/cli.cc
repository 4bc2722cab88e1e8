#include "tools/cli.h"

#include <cstdint>
#include <iostream>
#include <new>
#include <string>

#include "CLI/CLI.hpp"
#include "absl/strings/str_cat.h"
#include "api/c/plait/version.h"
#include "device/comm/ranks.h"
#include "device/error.h"
#include "report/report_file.h"
#include "report/trace_json.h"
#include "tools/commands.h"
#include "tools/flags.h"
#include "tools/options.h"
#include "tools/terminal.h"

namespace plait {
namespace {

constexpr char kVersion[] = "plait " PLAIT_VERSION;

enum ExitStatus : uint8_t { kSuccess = 0, kFailure = 1, kBadUsage = 2 };

struct Command {
  const char* name;
  const char* description;
  absl::Status (*run)(const CliOptions&);
  int takes;
};

constexpr Command kCommands[] = {
    {"run", "Run a model, and summarise each output", RunCommand, kCall | kSteps},
    {"bench", "Time a model", BenchCommand, kCall | kShapes | kSteps | kTiming},
    {"inspect", "Show a model's inputs, outputs, graph and plan", InspectCommand,
     kCall | kShapes | kDrawings},
    {"check", "Name the first op that yields a NaN or departs from the reference", CheckCommand,
     kCall | kShapes},
    {"train", "Train a model on a data set", TrainCommand, kSession | kTraining},
    {"convert", "Save a model as .pb or .pbtxt", ConvertCommand, kInAndOut},
    {"devices", "List the devices", DevicesCommand, 0},
};

absl::Status Attempt(const Command& command, CliOptions options) {
  const std::shared_ptr<Ranks>& ranks = options.session.ranks;
  const bool speaks = ranks == nullptr || ranks->rank() == 0;
  const Hush hush(!speaks);
  RETURN_IF_ERROR(options.session.SetDevices(options.devices));
  if (speaks && !options.trace_path.empty()) {
    RETURN_IF_ERROR(ClaimReport(options.trace_path, kTraceReport));
    options.session.trace = std::make_shared<Trace>();
  }
  try {
    absl::Status status = command.run(options);
    const Trace* trace = options.session.trace.get();
    if (trace != nullptr && trace->room() < Trace::kMostSpans) {
      status.Update(SaveReport(options.trace_path, kTraceReport, TraceJson(*trace)));
      if (trace->room() == 0) {
        PrintNote(absl::StrCat("the trace has only the first ", Trace::kMostSpans, " spans"));
      }
    }
    return status;
  } catch (const std::bad_alloc&) {
    return Within(options.model, absl::ResourceExhaustedError("out of memory"));
  }
}

int Finish(absl::Status status) {
  if (!std::cout.flush()) status.Update(absl::DataLossError("cannot write to standard output"));
  if (status.ok()) return kSuccess;
  PrintNote(absl::StrCat("error: ", status.message()));
  return kFailure;
}

// The first rank speaks for all, unless they have lost touch.
int Execute(const Command& command, CliOptions options) {
  const TrainFlags& flags = options.train;
  if (!(command.takes & kTraining) || flags.alone || !Ranks::WereLaunched()) {
    return Finish(Attempt(command, options));
  }
  const auto joined = Ranks::Join(flags.rank_timeout);
  if (!joined.ok())
    return Finish(
        Within("cannot join the other ranks, which --alone does without", joined.status()));
  Ranks& ranks = *(options.session.ranks = *joined);
  const absl::Status status = ranks.Conclude(Attempt(command, options));
  const int exit_status = ranks.rank() == 0 || ranks.lost() ? Finish(status)
                          : status.ok()                     ? kSuccess
                                                            : kFailure;
  Ranks::Leave();
  return exit_status;
}

int BadUsage(std::string_view message) {
  PrintNote(absl::StrCat("error: ", message, "\nRun with --help for the usage."));
  return kBadUsage;
}

}  // namespace

int RunCli(int argc, const char* const* argv) {
  CliOptions options;
  CLI::App app("Plait runs dataflow graphs.", "plait");
  app.set_version_flag("--version", kVersion, "Print the version and exit");
  app.require_subcommand(0, 1);
  for (const Command& command : kCommands) {
    AddArguments(*app.add_subcommand(command.name, command.description), command.takes, options);
  }
  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& request) {  // For help or the version.
    app.exit(request);
    return Finish(absl::OkStatus());
  } catch (const CLI::ParseError& error) {
    return BadUsage(error.what());
  }
  for (const Command& command : kCommands) {
    if (app.got_subcommand(command.name)) return Execute(command, options);
  }
  std::cerr << app.help();
  return kBadUsage;
}

}  // namespace plait
