// Appends ops to a block, and makes up the names of their results.

#ifndef PLAIT_TRAIN_BLOCK_WRITER_H_
#define PLAIT_TRAIN_BLOCK_WRITER_H_

#include <string>
#include <utility>

#include "formats/program.h"
#include "train/variables.h"

namespace plait {

class BlockWriter {
 public:
  // `block` is one of `program`'s, and both must stay where they are.
  BlockWriter(Program& program, Block& block)
      : program_(program), block_(block), taken_(AllVariables(program)) {}

  void Append(Op op) { block_.ops.push_back(std::move(op)); }

  std::string Name(const std::string& wish) { return FreshName("training." + wish, taken_); }

  // Each returns the variable that holds its result.
  std::string Add(const std::string& type, Strings inputs, Attributes attrs = {}) {
    std::string result = Name(type);
    Append({type, "", std::move(inputs), {result}, std::move(attrs)});
    return result;
  }
  std::string Constant(Tensor value) {
    return program_.constants.emplace_back(Name("constant"), std::move(value)).name;
  }
  std::string ScalarLike(double value, const std::string& model) {
    return Add("CastLike", {Constant(Tensor::Scalar(value)), model});
  }
  std::string Reshape(const std::string& x, const Ints& shape) {
    return Add("Reshape", {x, Constant(Tensor::Vector<int64_t>(shape))});
  }

 private:
  Program& program_;
  Block& block_;
  NameSet taken_;
};

}  // namespace plait

#endif  // PLAIT_TRAIN_BLOCK_WRITER_H_
