// A random block under construction. Each op is run on sample values as it is written, which gives
// the shapes for the next, and it is known of each variable how far rounding may have moved it.

#ifndef PLAIT_TESTS_BLOCK_DRAFT_H_
#define PLAIT_TESTS_BLOCK_DRAFT_H_

#include <cstdint>
#include <initializer_list>
#include <map>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "formats/program.h"
#include "tests/dice.h"
#include "tests/interpreter.h"

namespace plait {

class ScenarioDice : public Dice {
 public:
  ScenarioDice(uint64_t seed, bool large) : Dice(seed), large_(large) {}

  bool large() const { return large_; }
  // Larger tensors are not read again, so that sizes cannot run away.
  int64_t most_elements() const { return large_ ? 70'000 : 600; }

  int64_t AxisSize();
  Shape AnyShape();
  // Floats from -1 to 1, or indices that any axis with elements has.
  Tensor Fill(const TensorType& type);

 private:
  bool large_;
};

// What is known of a variable's elements in every run. Each is weaker than the one before.
enum class Known : uint8_t {
  kExact,    // From -1 to 1, and the same whichever kernels made them.
  kBounded,  // From -1 to 1.
  kNothing,
};

// What an op does to that knowledge.
enum class Effect : uint8_t { kKeeps, kSquashes, kLoses };

class BlockDraft {
 public:
  // The block may read the constants and the state of `program`, and adds to the former.
  BlockDraft(Program& program, ScenarioDice& dice);

  const Tensor& Sample(const std::string& name) const { return scope_.variables.at(name); }
  Shape ShapeOf(const std::string& name) const { return Sample(name).shape(); }

  // A float32 variable to read: any, or one of this shape. That is one that there is, a piece of a
  // larger one, or a new one.
  std::string Pick(int least_rank = 0);
  std::string Operand(const Shape& shape, Known least = Known::kNothing);

  std::string NewInput(const TensorType& type);
  std::string NewConstant(Tensor value);
  std::string List(Dims values) { return NewConstant(Tensor::Vector<int64_t>(values)); }

  // A name to assign: a new one, or else perhaps that of a variable which has been read.
  std::string Fresh();
  std::string Target();

  // Each adds an op. `Assign` gives its result to a `Target`, and keeps it from growing large.
  void Emit(Effect effect, Op op);
  void Assign(Effect effect, const char* type, const Strings& inputs, const Attributes& attrs = {});
  std::string Temporary(Effect effect, const char* type, const Strings& inputs,
                        const Attributes& attrs = {});

  // Makes `name`, as it now stands, one of the block's results.
  void Return(const std::string& name);

  // Settles the state, chooses more results, and holds some ops back for others.
  Block Finish() &&;

 protected:
  Program& program_;
  ScenarioDice& dice_;
  const bool writes_state_;

 private:
  struct Variable {
    bool assignable;
    Known known = Known::kExact;
    int writer = -1;
    bool unread = false;
  };

  void Declare(const std::string& name, Tensor sample, bool assignable);
  // A variable that `fits`, often the latest, or else the empty name.
  std::string Find(absl::FunctionRef<bool(const std::string&)> fits);
  bool IsUsable(const std::string& name) const;
  void Squash(const std::string& name);
  void MarkRead(const Strings& names);

  void SettleState();
  void ChooseOutputs();
  void AddOrdering();
  bool Needs(int64_t op, int64_t other) const;

  Block block_;
  Scope scope_;  // The samples.
  std::map<std::string, Variable> variables_;
  Strings order_;            // The variables worth reading, the last assigned last.
  std::vector<Ints> needs_;  // By op: the ops that it reads from or is held back for.
  int temporaries_ = 0;
};

}  // namespace plait

#endif  // PLAIT_TESTS_BLOCK_DRAFT_H_
