#include "python/training.h"

#include <algorithm>
#include <iterator>
#include <string>
#include <utility>
#include <vector>

#include "formats/onnx.h"
#include "python/array.h"
#include "python/error.h"
#include "python/text.h"
#include "train/optimizer.h"

// The records that arrive here are dataclasses of plait/torch, whose fields have the same names.

namespace plait::python {
namespace {

std::string TextField(nb::handle record, const char* name) {
  return Argument(name, ToText(record.attr(name)));
}

ParameterGroup ToGroup(nb::handle group) {
  const auto number = [&](const char* name) { return nb::cast<double>(group.attr(name)); };
  return {.parameters = Argument("parameters", ToTexts(group.attr("parameters"))),
          .learning_rate = number("learning_rate"),
          .weight_decay = number("weight_decay"),
          .momentum = number("momentum"),
          .dampening = number("dampening"),
          .nesterov = nb::cast<bool>(group.attr("nesterov")),
          .beta1 = number("beta1"),
          .beta2 = number("beta2"),
          .epsilon = number("epsilon")};
}

OptimizerOptions ToOptimizer(nb::handle optimizer) {
  OptimizerOptions options{.kind = OrRaise(ParseOptimizerKind(TextField(optimizer, "kind"))),
                           .accumulate = nb::cast<bool>(optimizer.attr("accumulate")),
                           .check_finite = nb::cast<bool>(optimizer.attr("check_finite"))};
  options.batch_input = nb::cast<size_t>(optimizer.attr("batch_input"));
  options.batch_axis = nb::cast<size_t>(optimizer.attr("batch_axis"));
  for (nb::handle group : optimizer.attr("groups")) options.groups.push_back(ToGroup(group));
  if (const nb::object norm = optimizer.attr("max_gradient_norm"); !norm.is_none()) {
    options.max_gradient_norm = nb::cast<double>(norm);
  }
  return options;
}

StateVariable ToState(nb::handle key, nb::handle value) {
  const std::string name = Argument("state", ToText(key));
  const Tensor copy = Argument(name, CopyToTensor(value));
  return {name, copy.type(), copy};
}

void AddEntry(Program& program, nb::handle entry) {
  const nb::bytes onnx(entry.attr("onnx"));
  const std::string name = TextField(entry, "name");
  Program imported = Argument(name, ImportOnnx({.view = {onnx.c_str(), onnx.size()}}, {}));
  program.opset = imported.opset;
  std::ranges::move(imported.constants, std::back_inserter(program.constants));
  Block& block = program.blocks.emplace_back(std::move(imported.blocks.front()));
  block.name = name;
  for (const auto [state, value] : nb::dict(entry.attr("assignments"))) {
    block.ops.push_back({.type = "Identity",
                         .inputs = {OrRaise(ToText(value))},
                         .outputs = {OrRaise(ToText(state))}});
  }
}

Program TrainingProgram(const nb::list& entries, const nb::dict& state, nb::handle optimizer) {
  Program program;
  for (const auto [name, value] : state) program.state.push_back(ToState(name, value));
  for (nb::handle entry : entries) AddEntry(program, entry);
  OrRaise(AddOptimizer(program, ToOptimizer(optimizer)));
  const nb::dict carried(optimizer.attr("state"));
  for (StateVariable& variable : program.state) {
    const nb::object name = FromName(variable.name);
    if (carried.contains(name)) variable = ToState(name, carried[name]);
  }
  return program;
}

// A copy in which some inputs of the first block, each of a fixed shape, are state instead.
Program WithState(Program program, nb::handle names) {
  std::vector<Input>& inputs = program.blocks.at(0).inputs;
  for (const std::string& name : Argument("names", ToTexts(names))) {
    const auto input = std::ranges::find(inputs, name, &Input::name);
    if (input == inputs.end() || !input->shape || std::ranges::count(*input->shape, kAnySize) > 0) {
      Raise(Invalid("there is no input \"", name, "\" of a fixed shape"));
    }
    program.state.push_back({name, {input->dtype, *input->shape}});
    inputs.erase(input);
  }
  return program;
}

}  // namespace

void DefineTraining(nb::module_& module) {
  module.def("training_program", &TrainingProgram, nb::arg("entries"), nb::arg("state"),
             nb::arg("optimizer"));
  module.def("with_state", &WithState, nb::arg("program"), nb::arg("names"));
}

}  // namespace plait::python
