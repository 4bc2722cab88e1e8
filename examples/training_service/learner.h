// A model that trains and predicts at once, and keeps its progress in a checkpoint.

#ifndef TRAINING_SERVICE_LEARNER_H_
#define TRAINING_SERVICE_LEARNER_H_

#include <atomic>
#include <cstdint>
#include <mutex>
#include <string>
#include <vector>

#include "json_tensor.h"
#include "options.h"
#include "plait/plait.hpp"

namespace service {

// Thread-safe. A method that throws has changed nothing.
class Learner {
 public:
  // Resumes from the checkpoint. If that is damaged it resumes from the one before, and if there is
  // none it writes one, so a bad path is found at once.
  explicit Learner(const Options& options);

  // Each takes the inputs of the entry of its name, and returns the reply.
  Json Train(const Json& batch);
  Json Evaluate(const Json& batch);
  Json Predict(const Json& batch);

  Json Checkpoint();
  Json Metrics() const;
  Json Signature() const;

 private:
  struct Progress {
    int64_t steps = 0;
    int64_t samples = 0;
    Json loss;  // Of the last step.
    int64_t saved_steps = 0;
    Json checkpoint_error;  // Null unless the last attempt failed.
  };

  plait::Tensors Run(const plait::Function& function, const plait::Tensors& inputs) const;
  Json Infer(const plait::Function& function, const plait::Tensors& inputs) const;
  Progress progress() const;
  // These need `training_`, or to be the only thread.
  void Resume();
  void Load(const std::string& path);
  void Save();

  const Options options_;
  const std::string previous_;  // The path of the checkpoint before the newest.
  plait::Session session_;
  const plait::Function train_, evaluate_, predict_;

  // Held for a step or a save, so that a checkpoint's counts are those of its weights. Predictions
  // need no lock: the session never shows them half a step.
  std::mutex training_;
  // Held only briefly, so that metrics do not wait for a step.
  mutable std::mutex progress_mutex_;
  Progress progress_;
  std::atomic<int64_t> predictions_ = 0;
};

}  // namespace service

#endif  // TRAINING_SERVICE_LEARNER_H_
