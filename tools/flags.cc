#include "tools/flags.h"

#include <cmath>
#include <limits>
#include <string>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "device/error.h"
#include "tools/inputs.h"

namespace plait {
namespace {

constexpr int kMaxThreads = 1024;
constexpr int kMaxStreams = 32;

// Adds a flag whose text `parse` turns into a value for `target`, or into an error of usage.
template <typename T, typename Parser>
CLI::Option* AddFlag(CLI::App& app, const std::string& name, T& target, Parser parse,
                     const std::string& help) {
  const auto store = [name, &target, parse](const std::string& text) {
    const auto value = parse(text);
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

// Finite numbers for which `fits` holds, as `range` says in words.
auto Real(const char* range, bool (*fits)(double)) {
  return [=](const std::string& text) -> absl::StatusOr<double> {
    if (double x = 0; absl::SimpleAtod(text, &x) && std::isfinite(x) && fits(x)) return x;
    return Invalid("expected a number ", range, ", not \"", text, "\"");
  };
}

absl::StatusOr<std::string> DeviceList(const std::string& text) {
  RETURN_IF_ERROR(SessionOptions().SetDevices(text));
  return text;
}

// Demands the form `form` of each of an option's values, and shows it in the help.
CLI::Option* Expect(CLI::Option* option, const std::string& form,
                    bool (*fits)(const std::string&)) {
  return option->type_name(form)->allow_extra_args(false)->check([=](const std::string& text) {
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

std::vector<CLI::Option*> AddDataArguments(CLI::App& app, const std::string& prefix,
                                           DataFiles& files) {
  return {
      Expect(app.add_option(prefix + "input", files.inputs,
                            "One input of every sample, as .npy or .safetensors; may be repeated"),
             "NAME=FILE", IsNamedFile),
      Expect(app.add_option(prefix + "labels", files.labels, "The labels, as .npy or .safetensors"),
             "FILE", IsNotEmpty),
      Expect(app.add_option(prefix + "input-dir", files.input_dir,
                            "A folder with NAME.npy for inputs, and labels.npy"),
             "DIR", IsNotEmpty),
      Expect(app.add_option(prefix + "data", files.data,
                            "A .safetensors file with a tensor for each input, and \"labels\""),
             "FILE", IsNotEmpty)};
}

void AddTrainingArguments(CLI::App& app, CliOptions& options) {
  TrainFlags& flags = options.train;
  TaskOptions& task = flags.task;
  const auto from_zero = Real("from 0 up", [](double x) { return x >= 0; });
  const auto count = Between<int64_t>(1);

  app.option_defaults()->group("Data");
  AddDataArguments(app, "--", flags.training);
  app.option_defaults()->group("Validation");
  CLI::Option* split = AddFlag(app, "--val-split", task.held_out,
                               Real("between 0 and 1", [](double x) { return x > 0 && x < 1; }),
                               "The part of the data to hold out, in place of the files below")
                           ->type_name("FRACTION");
  for (CLI::Option* files : AddDataArguments(app, "--val-", flags.validation))
    split->excludes(files);

  app.option_defaults()->group("What to train");
  app.add_flag("--list", flags.list, "Only list the weights, and what would become of each");
  Expect(app.add_option("--freeze", flags.freezing.freeze,
                        "Weights to leave as they are, such as 'encoder.*'; may be repeated"),
         "PATTERN", IsNotEmpty);
  Expect(
      app.add_option("--unfreeze", flags.freezing.unfreeze,
                     "Exceptions to --freeze, or the name of a constant to train; may be repeated"),
      "PATTERN", IsNotEmpty);
  AddFlag(app, "--loss", task.loss, ParseLoss,
          "cross_entropy (default), binary_cross_entropy (default after a Sigmoid) or mse")
      ->type_name("LOSS");
  Expect(app.add_option("--output", flags.output,
                        "The output that the loss is on (default: the first with a gradient)"),
         "NAME", IsNotEmpty);
  AddFlag(app, "--class-axis", task.class_axis, Between(1, kMaxRank),
          "Its axis of classes, where the labels leave that open")
      ->type_name("N");

  app.option_defaults()->group("How");
  AddFlag(app, "--optimizer", task.optimizer, ParseOptimizerKind, "sgd, adam (default) or adamw")
      ->type_name("NAME");
  AddFlag(app, "--lr", task.learning_rate, from_zero, "The learning rate (default 0.001)")
      ->type_name("X");
  AddFlag(app, "--weight-decay", task.weight_decay, from_zero, "Default 0, or 0.01 with adamw")
      ->type_name("X");
  AddFlag(app, "--momentum", task.momentum, from_zero, "For sgd (default 0)")->type_name("X");
  AddFlag(app, "--clip-norm", task.max_gradient_norm,
          Real("above 0", [](double x) { return x > 0; }), "Scale the gradients down to this norm")
      ->type_name("X");
  AddFlag(app, "--batch-size", task.batch_size, count, "Samples in a batch (default 32)")
      ->type_name("N");
  AddFlag(app, "--accumulate", task.accumulate, count, "Batches in a step (default 1)")
      ->type_name("N");
  AddFlag(app, "--epochs", flags.epochs, count, "Passes over the data, in all (default 1)")
      ->type_name("N");
  AddFlag(app, "--steps", options.steps, count, "Stop after this many steps in all")
      ->type_name("N");

  app.option_defaults()->group("Under mpiexec");
  app.add_flag("--alone", flags.alone, "Train apart from the other ranks");
  AddFlag(app, "--rank-timeout", flags.rank_timeout,
          Real("above 0", [](double x) { return x > 0; }),
          "How long to wait for the other ranks (default 300)")
      ->type_name("SECONDS");

  app.option_defaults()->group("Results");
  CLI::Option* folder =
      Expect(app.add_option("--output-dir", options.output_dir,
                            "A folder for the weights, the trained model and the checkpoint"),
             "DIR", IsNotEmpty);
  AddFlag(app, "--checkpoint-every", flags.checkpoint_every, count,
          "Steps between checkpoints (default: an epoch)")
      ->type_name("N")
      ->needs(folder);
  CLI::Option* resume =
      app.add_flag("--resume", flags.resume, "Go on from the folder's checkpoint")->needs(folder);
  app.add_flag("--overwrite", flags.overwrite, "Replace an earlier run's files")->excludes(resume);
  Expect(app.add_option("--save-program", flags.program_path,
                        "Also save the training program, as it starts out, as .pb or .pbtxt"),
         "FILE", IsNotEmpty);
}

}  // namespace

void AddArguments(CLI::App& app, int takes, CliOptions& options) {
  if (takes & (kSession | kInAndOut)) {
    Expect(app.add_option("MODEL", options.model, "A .onnx, .pb or .pbtxt file")->required(),
           "FILE", IsNotEmpty);
  }
  if (takes & kInAndOut) {
    Expect(
        app.add_option("OUT", options.destination, "The .pb or .pbtxt file to write")->required(),
        "FILE", IsNotEmpty);
  }
  if (takes & kInputs) {
    Expect(app.add_option("--input", options.inputs, "An input; may be repeated"), "NAME=FILE.npy",
           IsNamedFile);
    Expect(app.add_option("--input-dir", options.input_dir, "A folder with NAME.npy for inputs"),
           "DIR", IsNotEmpty);
    Expect(app.add_option("--fetch", options.fetch,
                          "A value to compute in place of the outputs; may be repeated"),
           "NAME", IsNotEmpty);
  }
  if (takes & kSession) {
    app.add_option("--entry", options.entry, "The entry to use (default: the first)")
        ->type_name("NAME");
    SessionOptions& session = options.session;
    AddFlag(app, "--device", options.devices, DeviceList,
            "cpu (default), cuda[:N] or opencl[:N]; a list such as cuda:0,cuda:1 shares each step")
        ->type_name("DEVICE");
    app.add_flag("--shard-optimizer", session.shard_optimizer,
                 "Keep only a part of the optimizer's state on each device or rank");
    AddFlag(app, "--kernels", session.kernels, ParseKernelTier,
            "tuned (default), portable or reference")
        ->type_name("TIER");
    AddFlag(app, "--threads", session.threads, Between(0, kMaxThreads),
            "How many threads (default 0: one for each processor)")
        ->type_name("N");
    AddFlag(app, "--streams", session.streams, Between(0, kMaxStreams),
            "The most streams to use on each device (default 0: 8, or 1 with OpenCL)")
        ->type_name("N");
    app.add_flag("--tf32", session.allow_tf32, "Let CUDA multiply float32 in TF32");
    AddFlag(app, "--seed", session.seed, Between<uint64_t>(0),
            takes & kTraining ? "For the order of samples, and dropout (default 0)"
                              : "For random ops and made-up inputs (default 0)")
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
  if (takes & (kSteps | kTraining)) {
    Expect(app.add_option("--trace", options.trace_path,
                          "A JSON file for Perfetto, with the time of each kernel and collective"),
           "FILE", IsNotEmpty);
  }
  if (takes & kTiming) {
    app.add_flag("--json", options.json, "Print one JSON object");
    app.add_flag("--profile", options.profile, "Also time each op, and list the slowest");
  }
  if (takes & kDrawings) {
    Expect(app.add_option("--html", options.html_path,
                          "Time the model, and write a page with its graph, timeline and arenas"),
           "FILE", IsNotEmpty);
    Expect(app.add_option("--dot", options.dot_path, "Write the graph for Graphviz"), "FILE",
           IsNotEmpty);
  }
  if (takes & kTraining) AddTrainingArguments(app, options);
}

}  // namespace plait
