#include "learner.h"

#include <chrono>
#include <filesystem>
#include <iostream>
#include <stdexcept>
#include <system_error>

namespace service {
namespace {

namespace fs = std::filesystem;

// The key of this service's counts in a checkpoint's metadata.
constexpr char kProgressKey[] = "training_service";

plait::Session Open(const Options& options) {
  plait::SessionOptions settings;
  settings.device = options.device;
  settings.threads = static_cast<int>(options.threads);
  settings.memory_cap = options.max_memory_bytes;
  settings.log_level = PLAIT_LOG_WARNING;
  settings.log = [](plait_log_level, std::string_view message) {
    std::cerr << "plait: " + std::string(message) + "\n";
  };
  return plait::Session(plait::Program::Load(options.model), settings);
}

int64_t BatchSize(const std::vector<plait::Tensor>& inputs) {
  return inputs.empty() || inputs[0].shape().empty() ? 1 : inputs[0].shape()[0];
}

void Warn(const char* message) { std::cerr << "training_service: " << message << "\n"; }

}  // namespace

Learner::Learner(const Options& options)
    : options_(options),
      previous_(options.checkpoint + ".previous"),
      session_(Open(options)),
      train_(session_.GetFunction("train")),
      evaluate_(session_.GetFunction("evaluate")),
      predict_(session_.GetFunction("predict")) {
  if (fs::exists(options.checkpoint)) {
    Resume();
  } else if (fs::exists(previous_)) {
    throw std::runtime_error(options.checkpoint + " is missing: rename " + previous_ +
                             " to resume from that, or remove it to start afresh");
  } else {
    Save();
  }
}

Json Learner::Train(const Json& batch) {
  const std::vector<plait::Tensor> inputs = ReadInputs(train_, batch);
  const int64_t samples = BatchSize(inputs);
  const std::lock_guard training(training_);
  const plait::Tensors results = Run(train_, inputs);
  // From here on the step stands, so no failure may tell the client to repeat it.
  Json outputs;
  try {
    {
      const std::lock_guard lock(progress_mutex_);
      ++progress_.steps;
      progress_.samples += samples;
      outputs = WriteOutputs(train_, results);
      progress_.loss = outputs.value("loss", Json());
    }
    const int64_t unsaved = progress_.steps - progress_.saved_steps;
    if (options_.checkpoint_every > 0 && unsaved >= options_.checkpoint_every) Save();
  } catch (const std::exception& error) {
    Warn(error.what());
  }
  return {{"outputs", outputs}, {"steps", progress_.steps}, {"saved_steps", progress_.saved_steps}};
}

Json Learner::Evaluate(const Json& batch) {
  return {{"outputs", Infer(evaluate_, ReadInputs(evaluate_, batch))}};
}

Json Learner::Predict(const Json& batch) {
  const std::vector<plait::Tensor> inputs = ReadInputs(predict_, batch);
  Json reply = {{"outputs", Infer(predict_, inputs)}};
  predictions_ += BatchSize(inputs);
  return reply;
}

Json Learner::Checkpoint() {
  const std::lock_guard training(training_);
  Save();
  return {{"saved_steps", progress_.saved_steps}};
}

Json Learner::Metrics() const {
  const Progress now = progress();
  size_t memory_bytes = 0;
  for (const plait_memory& account : session_.Memory()) memory_bytes += account.in_use;
  return {{"steps", now.steps},
          {"samples", now.samples},
          {"loss", now.loss},
          {"saved_steps", now.saved_steps},
          {"checkpoint_error", now.checkpoint_error},
          {"predictions", predictions_.load()},
          {"memory_bytes", memory_bytes}};
}

Json Learner::Signature() const {
  return {{"train", WriteSignature(train_)},
          {"evaluate", WriteSignature(evaluate_)},
          {"predict", WriteSignature(predict_)}};
}

plait::Tensors Learner::Run(const plait::Function& function, const plait::Tensors& inputs) const {
  plait::RunOptions limits;
  if (options_.timeout_ms > 0) limits.timeout = std::chrono::milliseconds(options_.timeout_ms);
  return function.Run(inputs, limits);
}

Json Learner::Infer(const plait::Function& function, const plait::Tensors& inputs) const {
  Json outputs = WriteOutputs(function, Run(function, inputs));
  RequireFinite(outputs);
  return outputs;
}

Learner::Progress Learner::progress() const {
  const std::lock_guard lock(progress_mutex_);
  return progress_;
}

void Learner::Resume() {
  try {
    Load(options_.checkpoint);
  } catch (const plait::Error& error) {
    if (error.code() != PLAIT_DATA_LOSS || !fs::exists(previous_)) throw;
    Warn((error.what() + ("; resuming from " + previous_)).c_str());
    Load(previous_);
    fs::copy_file(options_.checkpoint, options_.checkpoint + ".damaged",
                  fs::copy_options::overwrite_existing);
    Save();
  }
}

void Learner::Load(const std::string& path) {
  const plait::Metadata metadata = session_.LoadState(path);
  // One that another program wrote gives its state, and the counts start at zero.
  const auto found = metadata.find(kProgressKey);
  if (found == metadata.end()) return;
  const Json saved = Json::parse(found->second);
  progress_.steps = progress_.saved_steps = saved.at("steps");
  progress_.samples = saved.at("samples");
  progress_.loss = saved.at("loss");
}

void Learner::Save() {
  const Json counts = {
      {"steps", progress_.steps}, {"samples", progress_.samples}, {"loss", progress_.loss}};
  // A second name keeps the old file through its replacement. It becomes the previous checkpoint
  // only once the new one is whole, and only if that has more steps.
  const std::string outgoing = options_.checkpoint + ".outgoing";
  const bool advanced = progress_.steps > progress_.saved_steps;
  std::error_code unkept;
  fs::remove(outgoing, unkept);
  if (advanced) fs::create_hard_link(options_.checkpoint, outgoing, unkept);
  try {
    session_.SaveState(options_.checkpoint, {{kProgressKey, counts.dump()}});
  } catch (const plait::Error& error) {
    const std::lock_guard lock(progress_mutex_);
    progress_.checkpoint_error = error.what();
    // Whatever the cause, it is no fault of a client's.
    throw plait::Error(PLAIT_INTERNAL, error.what());
  }
  if (advanced && !unkept) fs::rename(outgoing, previous_, unkept);
  if (unkept) Warn(("cannot keep " + previous_ + ": " + unkept.message()).c_str());
  const std::lock_guard lock(progress_mutex_);
  progress_.saved_steps = progress_.steps;
  progress_.checkpoint_error = nullptr;
}

}  // namespace service
