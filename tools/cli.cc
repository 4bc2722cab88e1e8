#include "tools/cli.h"

#include <cstdint>
#include <iostream>
#include <limits>
#include <new>
#include <string>

#include "CLI/CLI.hpp"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "api/c/plait/version.h"
#include "device/error.h"
#include "tools/commands.h"
#include "tools/inputs.h"
#include "tools/options.h"
#include "tools/terminal.h"

namespace plait {
namespace {

constexpr char kVersion[] = "plait " PLAIT_VERSION;
constexpr int kMaxThreads = 1024;
constexpr int kMaxStreams = 32;

enum ExitStatus : uint8_t { kSuccess = 0, kFailure = 1, kBadUsage = 2 };

// The groups of arguments that a command may take.
enum Takes : uint8_t {
  kCall = 1,  // A model, its inputs and how to run it.
  kShapes = 2,
  kSteps = 4,
  kJson = 8,
  kInAndOut = 16,
};

struct Command {
  const char* name;
  const char* description;
  absl::Status (*run)(const CliOptions&);
  int takes;
};

constexpr Command kCommands[] = {
    {"run", "Run a model, and summarise each output", RunCommand, kCall | kSteps},
    {"bench", "Time a model", BenchCommand, kCall | kShapes | kSteps | kJson},
    {"inspect", "Show a model's inputs, outputs, graph and plan", InspectCommand, kCall | kShapes},
    {"check", "Verify the plan, and compare each kernel with the reference", CheckCommand,
     kCall | kShapes},
    {"convert", "Save a model as .pb or .pbtxt", ConvertCommand, kInAndOut},
    {"devices", "List the devices", DevicesCommand, 0},
};

// Adds a flag whose text `parse` turns into a value for `target`, or into an error of usage.
template <typename T, typename Parser>
CLI::Option* AddFlag(CLI::App& app, const std::string& name, T& target, Parser parse,
                     const std::string& help) {
  const auto store = [name, &target, parse](const std::string& text) {
    const absl::StatusOr<T> value = parse(text);
    if (!value.ok()) throw CLI::ValidationError(name, std::string(value.status().message()));
    target = *value;
  };
  return app.add_option_function<std::string>(name, store, help);
}

template <typename T>
auto Between(T least, T most = std::numeric_limits<T>::max()) {
  return [=](const std::string& text) -> absl::StatusOr<T> {
    if (T value = 0; absl::SimpleAtoi(text, &value) && least <= value && value <= most)
      return value;
    return Invalid("expected a whole number from ", least,
                   most == std::numeric_limits<T>::max() ? " up" : absl::StrCat(" to ", most),
                   ", not \"", text, "\"");
  };
}

// Demands the form `form` of each of an option's values, and shows it in the help.
void Expect(CLI::Option* option, const std::string& form, bool (*fits)(const std::string&)) {
  option->type_name(form)->allow_extra_args(false)->check([=](const std::string& text) {
    return fits(text) ? "" : absl::StrCat("expected ", form, ", not \"", text, "\"");
  });
}

bool IsNotEmpty(const std::string& text) { return !text.empty(); }

bool IsNamedFile(const std::string& text) {
  return text.find('=') != std::string::npos && !text.ends_with('=');
}

bool IsNamedShape(const std::string& text) {
  const size_t equals = text.rfind('=');
  return equals != std::string::npos && ParseShape(text.substr(equals + 1)).has_value();
}

void AddArguments(CLI::App& app, int takes, CliOptions& options) {
  if (takes & (kCall | kInAndOut)) {
    Expect(app.add_option("MODEL", options.model, "A .onnx, .pb or .pbtxt file")->required(),
           "FILE", IsNotEmpty);
  }
  if (takes & kInAndOut) {
    Expect(
        app.add_option("OUT", options.destination, "The .pb or .pbtxt file to write")->required(),
        "FILE", IsNotEmpty);
  }
  if (takes & kCall) {
    Expect(app.add_option("--input", options.inputs, "An input; may be repeated"), "NAME=FILE.npy",
           IsNamedFile);
    Expect(app.add_option("--input-dir", options.input_dir, "A folder with NAME.npy for inputs"),
           "DIR", IsNotEmpty);
    Expect(app.add_option("--fetch", options.fetch,
                          "A value to compute in place of the outputs; may be repeated"),
           "NAME", IsNotEmpty);
    app.add_option("--entry", options.entry, "The entry to use (default: the first)")
        ->type_name("NAME");
    SessionOptions& session = options.session;
    AddFlag(app, "--device", session.device, Place::Parse, "cpu (default), cuda[:N] or opencl[:N]")
        ->type_name("DEVICE");
    AddFlag(app, "--kernels", session.kernels, ParseKernelTier,
            "tuned (default), portable or reference")
        ->type_name("TIER");
    AddFlag(app, "--threads", session.threads, Between(0, kMaxThreads),
            "How many threads (default 0: one for each processor)")
        ->type_name("N");
    AddFlag(app, "--streams", session.streams, Between(0, kMaxStreams),
            "The most streams to use on each device (default 0: 4, or 1 with OpenCL)")
        ->type_name("N");
    app.add_flag("--tf32", session.allow_tf32, "Let CUDA multiply float32 in TF32");
    AddFlag(app, "--seed", session.seed, Between<uint64_t>(0),
            "For random ops and made-up inputs (default 0)")
        ->type_name("N");
  }
  if (takes & kShapes) {
    Expect(
        app.add_option("--shape", options.shapes, "The shape of a made-up input; may be repeated"),
        "NAME=1x128", IsNamedShape);
  }
  if (takes & kSteps) {
    AddFlag(app, "--steps", options.steps, Between<int64_t>(1), "How many runs")->type_name("N");
    Expect(app.add_option("--output-dir", options.output_dir,
                          "A folder to write NAME.npy to for each output"),
           "DIR", IsNotEmpty);
  }
  if (takes & kJson) app.add_flag("--json", options.json, "Print one JSON object");
}

absl::Status Execute(const Command& command, const CliOptions& options) {
  try {
    return command.run(options);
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
    if (app.got_subcommand(command.name)) return Finish(Execute(command, options));
  }
  std::cerr << app.help();
  return kBadUsage;
}

}  // namespace plait
