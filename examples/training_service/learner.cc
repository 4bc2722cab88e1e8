#include "learner.h"

#include <chrono>
#include <filesystem>
#include <iostream>

namespace service {
namespace {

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

}  // namespace

Learner::Learner(const Options& options)
    : options_(options),
      session_(Open(options)),
      train_(session_.GetFunction("train")),
      evaluate_(session_.GetFunction("evaluate")),
      predict_(session_.GetFunction("predict")) {
  if (std::filesystem::exists(options.checkpoint)) {
    Resume();
  } else {
    Save();
  }
}

Json Learner::Train(const Json& batch) {
  const std::vector<plait::Tensor> inputs = ReadInputs(train_, batch);
  const std::lock_guard training(training_);
  const Json outputs = Run(train_, inputs);
  {
    const std::lock_guard lock(progress_mutex_);
    ++progress_.steps;
    progress_.samples += BatchSize(inputs);
    progress_.loss = outputs.value("loss", Json());
  }
  const int64_t unsaved = progress_.steps - progress_.saved_steps;
  if (options_.checkpoint_every > 0 && unsaved >= options_.checkpoint_every) {
    try {
      Save();
    } catch (const plait::Error& error) {
      // The step stands, so the client must not be told to repeat it. The next one tries again.
      std::cerr << std::string("training_service: ") + error.what() + "\n";
    }
  }
  return {{"outputs", outputs}, {"steps", progress_.steps}, {"saved_steps", progress_.saved_steps}};
}

Json Learner::Evaluate(const Json& batch) {
  return {{"outputs", Run(evaluate_, ReadInputs(evaluate_, batch))}};
}

Json Learner::Predict(const Json& batch) {
  const std::vector<plait::Tensor> inputs = ReadInputs(predict_, batch);
  Json reply = {{"outputs", Run(predict_, inputs)}};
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

Json Learner::Run(const plait::Function& function, const std::vector<plait::Tensor>& inputs) const {
  plait::RunOptions limits;
  if (options_.timeout_ms > 0) limits.timeout = std::chrono::milliseconds(options_.timeout_ms);
  return WriteOutputs(function, function.Run(inputs, limits));
}

Learner::Progress Learner::progress() const {
  const std::lock_guard lock(progress_mutex_);
  return progress_;
}

void Learner::Resume() {
  const plait::Metadata metadata = session_.LoadState(options_.checkpoint);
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
  try {
    session_.SaveState(options_.checkpoint, {{kProgressKey, counts.dump()}});
  } catch (const plait::Error& error) {
    const std::lock_guard lock(progress_mutex_);
    progress_.checkpoint_error = error.what();
    // Whatever the cause, it is no fault of a client's.
    throw plait::Error(PLAIT_INTERNAL, error.what());
  }
  const std::lock_guard lock(progress_mutex_);
  progress_.saved_steps = progress_.steps;
  progress_.checkpoint_error = nullptr;
}

}  // namespace service
