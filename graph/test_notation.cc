#include "graph/test_notation.h"

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "glog/logging.h"
#include "ops/registry.h"

namespace plait {
namespace {

// Reads one line, from left to right.
class NotationReader {
 public:
  explicit NotationReader(std::string_view line) : rest_(absl::StripAsciiWhitespace(line)) {}

  void ReadStatement(Program& program) {
    Block& block = program.blocks[0];
    if (Take("opset ")) {
      program.opset = std::stoi(Word());
    } else if (Take("input ")) {
      Each([&] {
        const StateVariable declared = Declaration();
        block.inputs.push_back({declared.name, declared.type.dtype, declared.type.shape});
      });
    } else if (Take("state ")) {
      Each([&] { program.state.push_back(Declaration()); });
    } else if (Take("constant ")) {
      Each([&] { program.constants.push_back({WordBefore("="), Literal()}); });
    } else if (Take("return ")) {
      Each([&] { block.outputs.push_back(Word()); });
    } else if (!rest_.empty()) {
      block.ops.push_back(ReadOp(program));
    }
    CHECK(rest_.empty()) << "unexpected " << rest_;
  }

  Tensor Literal() {
    if (rest_.starts_with("[")) return Tensor::Vector<int64_t>(List());
    if (!NextDType()) return Tensor::Scalar(std::stof(Word()));
    const Tensor tensor = *Tensor::Allocate(Type());
    std::vector<std::string> words;
    if (Take("{")) EachUntil("}", [&] { words.push_back(Word()); });
    CHECK(words.empty() || words.size() == tensor.elements());
    for (int64_t i = 0; i < tensor.elements(); ++i) {
      // A long double holds every 64-bit integer.
      const long double number = words.empty() ? i : std::stold(words[i]);
      Visit(tensor.dtype(), [&]<typename T>() { tensor.data<T>()[i] = static_cast<T>(number); });
    }
    return tensor;
  }

 private:
  Op ReadOp(Program& program) {
    Op op;
    EachUntil("=", [&] { op.outputs.push_back(Variable()); });
    op.name = op.outputs[0];
    op.type = WordBefore("(");
    EachUntil(")", [&] { op.inputs.push_back(Operand(program)); });
    if (Take("{")) {
      EachUntil("}", [&] { op.attrs = op.attrs.With({{WordBefore("="), AttributeValue()}}); });
    }
    if (Take("after ")) Each([&] { op.after.push_back(Word()); });
    if (Take("on ")) op.device = std::exchange(rest_, "");
    return op;
  }

  std::string Operand(Program& program) {
    const char first = rest_.front();
    if (!absl::ascii_isdigit(first) && first != '-' && first != '[' && !NextDType())
      return Variable();
    program.constants.push_back({absl::StrCat("c", program.constants.size()), Literal()});
    return program.constants.back().name;
  }

  AttrValue AttributeValue() {
    if (rest_.starts_with("[")) return List();
    const std::string word = Word();
    if (word.starts_with('"')) return word.substr(1, word.size() - 2);
    if (word.find_first_of(".e") != std::string::npos) return std::stof(word);
    return int64_t{std::stoll(word)};
  }

  StateVariable Declaration() { return {WordBefore(":"), Type()}; }

  std::optional<DType> NextDType() const {
    for (DType dtype : kPlainDTypes) {
      if (rest_.starts_with(absl::StrCat(Name(dtype), "["))) return dtype;
    }
    return std::nullopt;
  }

  TensorType Type() {
    const DType dtype = NextDType().value();
    Word();
    const Ints sizes = List();
    return {dtype, {sizes.begin(), sizes.end()}};
  }

  Ints List() {
    CHECK(Take("[")) << rest_;
    Ints list;
    EachUntil("]", [&] { list.push_back(std::stoll(Word())); });
    return list;
  }

  std::string Variable() {
    const std::string word = Word();
    return word == "_" ? "" : word;
  }

  std::string Word() {
    const size_t quoted = rest_.starts_with('"') ? rest_.find('"', 1) : 0;
    const std::string word(rest_.substr(0, rest_.find_first_of(" ,:=()[]{}", quoted)));
    CHECK(!word.empty() && Take(word)) << "expected a word at " << rest_;
    return word;
  }

  std::string WordBefore(std::string_view mark) {
    std::string word = Word();
    CHECK(Take(mark)) << "expected " << mark << " at " << rest_;
    return word;
  }

  template <typename Read>
  void Each(Read read) {
    do read();
    while (Take(","));
  }

  template <typename Read>
  void EachUntil(std::string_view end, Read read) {
    if (!rest_.starts_with(end)) Each(read);
    CHECK(Take(end)) << "expected " << end << " at " << rest_;
  }

  bool Take(std::string_view prefix) {
    if (!absl::ConsumePrefix(&rest_, prefix)) return false;
    rest_ = absl::StripLeadingAsciiWhitespace(rest_);
    return true;
  }

  std::string_view rest_;
};

}  // namespace

Program ProgramOf(std::string_view text) {
  Program program = {.opset = kNewestOpset, .blocks = {Block()}};
  for (std::string_view line : absl::StrSplit(text, '\n')) {
    NotationReader(line).ReadStatement(program);
  }
  return program;
}

Tensor TensorOf(std::string_view text) { return NotationReader(text).Literal(); }

}  // namespace plait
