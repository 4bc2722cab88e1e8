#include <algorithm>
#include <utility>
#include <variant>

#include "absl/functional/overload.h"
#include "absl/strings/str_cat.h"
#include "ops/registry.h"
#include "tests/fuzz/recipe.h"

namespace plait::fuzz {
namespace {

// Values for string attributes, by a part of the attribute's name.
struct Choices {
  std::string_view attribute;
  std::initializer_list<const char*> values;
};

const Choices kChoices[] = {
    {"auto_pad", {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"}},
    {"coordinate",
     {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric",
      "tf_half_pixel_for_nn", "tf_crop_and_resize", "output_half_pixel"}},
    {"direction", {"forward", "reverse", "bidirectional", "LEFT", "RIGHT"}},
    {"equation", {"ii", "ij,jk", "...i,...i->...", "ij,kl,mn", "iij->ji", "i,i,i->i", "->"}},
    {"padding_mode", {"zeros", "border", "reflection"}},
    {"policy", {"stretch", "not_larger", "not_smaller"}},
    {"reduction", {"none", "add", "mul", "max", "min", "mean", "sum"}},
    {"mode", {"nearest", "linear", "cubic", "constant", "reflect", "edge", "wrap", "max", "ceil"}},
    {"", {"", "Relu", "ScaledTanh", "silu", "delta", "tanh", "UPPER", "a", " ", "(a*)*", "\xff"}},
};

class Changer {
 public:
  Changer(Recipe& recipe, Recipe& other, Mutator& mutator)
      : recipe_(recipe),
        other_(other),
        m_(mutator),
        entry_(*recipe.mutable_blocks(0)),
        block_(m_.Among(*recipe.mutable_blocks())) {}

  void Change() {
    // One that is listed again is made more often.
    constexpr void (Changer::* kOfTensors[])(proto::Tensor&) = {
        &Changer::ChangeSize,  &Changer::ChangeSize,  &Changer::ChangeSize,  &Changer::ChangeSize,
        &Changer::ChangeRank,  &Changer::ChangeDType, &Changer::ChangeDType, &Changer::ChangeValue,
        &Changer::ChangeValue, &Changer::ChangeValue, &Changer::MakeSparse};
    constexpr void (Changer::* kOfOps[])(proto::Op&) = {
        &Changer::SetAttribute, &Changer::SetAttribute, &Changer::SetAttribute,
        &Changer::SetAttribute, &Changer::ChangeType,   &Changer::Rewire,
        &Changer::AddOutput,    &Changer::Nest};
    constexpr void (Changer::* kOfPrograms[])() = {
        &Changer::ChangeRole,    &Changer::ChangeRole,     &Changer::AppendOp,
        &Changer::AppendOp,      &Changer::Splice,         &Changer::AddGradient,
        &Changer::ChangeOpset,   &Changer::ChangeTogether, &Changer::ChangeTogether,
        &Changer::ChangeTogether};
    const std::vector<proto::Tensor*> tensors = TensorsOf(recipe_);
    const int64_t kind =
        m_.Below(std::size(kOfTensors) + std::size(kOfOps) + std::size(kOfPrograms));
    if (kind < std::ssize(kOfTensors) && !tensors.empty()) {
      (this->*m_.Among(kOfTensors))(*m_.Among(tensors));
    } else if (kind < std::ssize(kOfTensors) + std::ssize(kOfOps) && !block_.ops().empty()) {
      (this->*m_.Among(kOfOps))(m_.Among(*block_.mutable_ops()));
    } else {
      (this->*m_.Among(kOfPrograms))();
    }
  }

 private:
  // Shapes must agree, so the same size mostly changes in other tensors too.
  void ChangeSize(proto::Tensor& tensor) {
    if (tensor.shape().empty()) return ChangeRank(tensor);
    const int axis = static_cast<int>(m_.Below(tensor.shape_size()));
    const int64_t from = tensor.shape(axis), to = m_.OneIn(4) ? 0 : m_.EdgeInt() & INT64_MAX;
    tensor.set_shape(axis, to);
    if (m_.OneIn(3)) return;
    const bool any_axis = from != 1 && m_.OneIn(2);
    for (proto::Tensor* each : TensorsOf(recipe_)) {
      for (int i = 0; i < each->shape_size(); ++i) {
        if (each->shape(i) == from && (any_axis || i == axis)) each->set_shape(i, to);
      }
    }
  }

  void ChangeRank(proto::Tensor& tensor) {
    const int rank = tensor.shape_size();
    const int64_t at = m_.Between(0, rank),
                  added = m_.OneIn(8) ? m_.Between(3, kMaxRank - rank) : 1;
    const bool grows = at == rank || m_.OneIn(2), alone = m_.OneIn(2);
    for (proto::Tensor* each : TensorsOf(recipe_)) {
      if (alone ? each != &tensor : each->shape_size() != rank) continue;
      Shape shape(each->shape().begin(), each->shape().end());
      grows ? shape.insert(shape.begin() + at, added, 1) : shape.erase(shape.begin() + at);
      each->mutable_shape()->Assign(shape.begin(), shape.end());
    }
  }

  void ChangeDType(proto::Tensor& tensor) {
    const proto::DType from = tensor.dtype(), to = AnyDType();
    tensor.set_dtype(to);
    if (m_.OneIn(4)) return;
    for (proto::Tensor* each : TensorsOf(recipe_)) {
      if (each->dtype() == from) each->set_dtype(to);
    }
  }

  void ChangeValue(proto::Tensor& tensor) {
    if (tensor.dtype() == proto::STRING) {
      m_.ChangeBytes(tensor.strings().empty() ? *tensor.add_strings()
                                              : m_.Among(*tensor.mutable_strings()));
    } else if (!tensor.floats().empty()) {
      m_.Among(*tensor.mutable_floats()) = static_cast<float>(m_.EdgeReal());
    } else if (!tensor.doubles().empty()) {
      m_.Among(*tensor.mutable_doubles()) = m_.EdgeReal();
    } else {
      ChangeList(*tensor.mutable_ints());
    }
  }

  void ChangeList(google::protobuf::RepeatedField<int64_t>& list) {
    if (list.empty()) list.Add(0);
    const int64_t number = m_.EdgeInt();
    m_.Among(list) = number;
    if (m_.OneIn(4)) std::ranges::fill(list, number);
  }

  void MakeSparse(proto::Tensor& tensor) {
    proto::SparseEntries& entries = *tensor.mutable_sparse();
    entries.Clear();
    const int64_t count = m_.Below(4);
    entries.mutable_values()->set_dtype(tensor.dtype());
    entries.mutable_values()->add_shape(count);
    entries.mutable_indices()->set_dtype(proto::INT64);
    entries.mutable_indices()->add_shape(count);
    tensor.clear_floats();
    tensor.clear_doubles();
    tensor.clear_ints();
    tensor.clear_raw();
  }

  void SetAttribute(proto::Op& op) {
    const OpDef* def = FindOp(op.type());
    if (def == nullptr || def->attrs.all().empty()) return Rewire(op);
    SetAttribute(op, m_.Among(def->attrs.all()));
  }

  void SetAttribute(proto::Op& op, const Attribute& model) {
    const auto found = std::ranges::find(*op.mutable_attrs(), model.name, &proto::Attribute::key);
    proto::Attribute& attribute = found != op.mutable_attrs()->end() ? *found : *op.add_attrs();
    attribute.set_key(model.name);
    proto::AttributeValue& value = *attribute.mutable_value();
    const auto word = [&] {
      const auto fits = [&](const Choices& c) {
        return model.name.find(c.attribute) != std::string::npos;
      };
      return m_.Of(std::ranges::find_if(kChoices, fits)->values);
    };
    const auto set_ints = [&](const Ints&) {
      if (value.ints().empty() || m_.OneIn(8)) {
        value.mutable_ints()->resize(
            model.name == "pads" ? m_.Of({2, 4, 4, 6}) : m_.Of({1, 2, 2, 3}), 1);
      }
      ChangeList(*value.mutable_ints());
    };
    std::visit(absl::Overload{
                   [&](int64_t) { value.set_i(m_.OneIn(4) ? int64_t{AnyDType()} : m_.EdgeInt()); },
                   [&](float) { value.set_f(static_cast<float>(m_.EdgeReal())); },
                   [&](const std::string&) { value.set_s(word()); }, set_ints,
                   [&](const Floats&) { value.add_floats(static_cast<float>(m_.EdgeReal())); },
                   [&](const Strings&) { value.add_strings(word()); },
                   [&](const Tensor&) { value.mutable_t()->set_dtype(AnyDType()); }},
               model.value);
  }

  // Keeps the operands and attributes that the new type can take.
  void ChangeType(proto::Op& op) {
    const OpDef* def = &m_.Among(AllOps());
    while (def->name.starts_with("plait.") && !def->is_public) def = &m_.Among(AllOps());
    op.set_type(def->name);
    while (op.inputs_size() > def->inputs.max) op.mutable_inputs()->RemoveLast();
    while (op.inputs_size() < def->inputs.min) op.add_inputs(AnyOperand());
    while (op.outputs_size() > def->outputs.max) op.mutable_outputs()->RemoveLast();
    while (op.outputs_size() < def->outputs.min) AddOutput(op);
    google::protobuf::erase_if(*op.mutable_attrs(), [&](const proto::Attribute& attribute) {
      return def->attrs.Find(attribute.key()) == nullptr;
    });
    for (const Attribute& model : def->attrs.all()) {
      if (std::ranges::count(def->required_attrs, model.name) > 0) SetAttribute(op, model);
    }
  }

  void Rewire(proto::Op& op) {
    const std::string operand = m_.OneIn(6) ? "" : AnyOperand();
    (op.inputs().empty() || m_.OneIn(3) ? *op.add_inputs() : m_.Among(*op.mutable_inputs())) =
        operand;
  }

  void AddOutput(proto::Op& op) {
    op.add_outputs(FreshName());
    if (&block_ == &entry_) entry_.add_outputs(*op.outputs().rbegin());
  }

  // Moves the op into the body of an If, or of a Loop or Scan that gathers its results.
  void Nest(proto::Op& op) {
    const int index = recipe_.blocks_size();
    proto::Block& body = *recipe_.add_blocks();
    const proto::Op inner = *body.add_ops() = std::exchange(op, {});
    *op.mutable_outputs() = inner.outputs();
    const auto set = [&](const char* key, int64_t number) {
      proto::Attribute& attribute = *op.add_attrs();
      attribute.set_key(key);
      attribute.mutable_value()->set_i(number);
    };
    op.set_type(m_.Of({"If", "Loop", "Scan"}));
    if (op.type() == "If") {
      op.add_inputs(NewConstant(proto::BOOL, {}));
      set("then_branch", index);
      set("else_branch", index);
    } else if (op.type() == "Loop") {
      op.add_inputs(NewConstant(proto::INT64, {}));
      body.add_inputs()->set_name("iteration");
      body.add_inputs()->set_name("go_on");
      body.add_outputs("go_on");
      set("body", index);
    } else {
      op.add_inputs(inner.inputs().empty() ? AnyOperand() : inner.inputs(0));
      body.add_inputs()->set_name(op.inputs(0));
      set("body", index);
      set("num_scan_inputs", 1);
    }
    body.mutable_outputs()->MergeFrom(inner.outputs());
  }

  // Between an input, a constant and state, which are folded, packed and keyed differently.
  void ChangeRole() {
    if (m_.OneIn(6)) return entry_.clear_inputs();
    if (recipe_.constants().empty()) return;
    auto& constants = *recipe_.mutable_constants();
    const auto chosen = constants.begin() + m_.Below(constants.size());
    const auto is_this = [&](const proto::Input& input) { return input.name() == chosen->name(); };
    const bool was_input = google::protobuf::erase_if(*entry_.mutable_inputs(), is_this) > 0;
    if (m_.OneIn(4)) {
      *recipe_.add_state() = *chosen;
      constants.erase(chosen);
    } else if (!was_input) {
      AddInput(chosen->name());
    }
  }

  void AppendOp() {
    if (block_.outputs().empty()) return;
    std::string& result = m_.Among(*block_.mutable_outputs());
    proto::Op op;
    op.add_inputs(result);
    op.add_outputs(result = FreshName());
    ChangeType(op);
    *block_.add_ops() = std::move(op);
  }

  // Appends the first block of the other program, and gives it a result as its first input.
  void Splice() {
    if (other_.blocks_size() != 1 || !other_.state().empty() || entry_.outputs().empty()) return;
    const proto::Block& tail = other_.blocks(0);
    const std::string suffix = FreshName(), result = m_.Among(entry_.outputs());
    const std::string joint = tail.inputs().empty() ? "" : tail.inputs(0).name();
    const auto renamed = [&](const std::string& name) {
      return name.empty() ? "" : name == joint ? result : name + suffix;
    };
    for (const proto::Tensor& constant : other_.constants()) {
      if (constant.name() == joint) continue;
      (*recipe_.add_constants() = constant).set_name(renamed(constant.name()));
    }
    for (const proto::Input& input : tail.inputs()) {
      if (input.name() != joint) AddInput(renamed(input.name()));
    }
    for (const proto::Op& original : tail.ops()) {
      proto::Op& op = *entry_.add_ops() = original;
      for (std::string& name : *op.mutable_inputs()) name = renamed(name);
      for (std::string& name : *op.mutable_outputs()) name = renamed(name);
    }
    entry_.clear_outputs();
    for (const std::string& name : tail.outputs()) entry_.add_outputs(renamed(name));
  }

  void AddGradient() {
    if (entry_.outputs().empty() || recipe_.constants().empty()) return;
    proto::Op& op = *entry_.add_ops();
    op.set_type("plait.Gradient");
    op.add_inputs(m_.Among(entry_.outputs()));
    op.add_inputs(entry_.inputs().empty() ? m_.Among(recipe_.constants()).name()
                                          : m_.Among(entry_.inputs()).name());
    op.add_outputs(FreshName());
    entry_.add_outputs(op.outputs(0));
  }

  // One vast number is mostly refused for not fitting the others, so several become about the same.
  void ChangeTogether() {
    std::vector<google::protobuf::RepeatedField<int64_t>*> lists;
    for (proto::Tensor* tensor : TensorsOf(recipe_)) {
      lists.insert(lists.end(), {tensor->mutable_shape(), tensor->mutable_ints()});
    }
    if (!block_.ops().empty()) {
      proto::Op& op = m_.Among(*block_.mutable_ops());
      if (m_.OneIn(2)) SetAttribute(op);
      for (proto::Attribute& attribute : *op.mutable_attrs()) {
        lists.push_back(attribute.mutable_value()->mutable_ints());
      }
    }
    const int64_t number = int64_t{1} << m_.Of({21, 23, 30, 30, 32, 40});
    for (auto* list : lists) {
      if (list->empty() || m_.OneIn(2)) continue;
      m_.Among(*list) = number - m_.Below(2);
      if (m_.OneIn(3)) m_.Among(*list) = m_.OneIn(2) ? 0 : number;
    }
  }

  void ChangeOpset() { recipe_.set_opset(static_cast<int>(m_.Between(1, kNewestOpset))); }

  proto::DType AnyDType() {
    return static_cast<proto::DType>(m_.OneIn(3) ? m_.Among(kElementDTypes)
                                                 : m_.Among(kPlainDTypes));
  }

  std::string FreshName() { return absl::StrCat("v", m_.Below(1 << 20)); }

  void AddInput(const std::string& name) {
    proto::Input& input = *entry_.add_inputs();
    input.set_name(name);
    input.set_dtype(proto::FLOAT32);
    input.set_any_rank(true);
  }

  std::string NewConstant(proto::DType dtype, Dims shape) {
    proto::Tensor& constant = *recipe_.add_constants();
    constant.set_name(FreshName());
    constant.set_dtype(dtype);
    constant.mutable_shape()->Assign(shape.begin(), shape.end());
    for (int64_t i = std::max<int64_t>(NumElements(shape), 1); i > 0; --i) {
      constant.add_ints(m_.EdgeInt());
    }
    return constant.name();
  }

  // Something that the program has, or else a new scalar or list.
  std::string AnyOperand() {
    if (!block_.ops().empty() && m_.OneIn(2)) {
      const proto::Op& op = m_.Among(block_.ops());
      const auto& names = m_.OneIn(3) ? op.outputs() : op.inputs();
      if (!names.empty()) return m_.Among(names);
    }
    const proto::DType dtype = m_.OneIn(3) ? proto::FLOAT32 : proto::INT64;
    return NewConstant(dtype, m_.OneIn(3) ? Shape() : Shape{m_.Between(1, 4)});
  }

  Recipe& recipe_;
  Recipe& other_;
  Mutator& m_;
  proto::Block& entry_;
  proto::Block& block_;  // The one whose ops change.
};

}  // namespace

void ChangeRecipe(Recipe& recipe, Recipe& other, Mutator& mutator) {
  if (recipe.blocks().empty() || mutator.OneIn(10)) return mutator.ChangeMessage(recipe, other);
  Changer(recipe, other, mutator).Change();
}

}  // namespace plait::fuzz
