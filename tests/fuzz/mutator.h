// Seeded changes to bytes, to text and to protobuf messages of any type.

#ifndef PLAIT_TESTS_FUZZ_MUTATOR_H_
#define PLAIT_TESTS_FUZZ_MUTATOR_H_

#include <cstdint>
#include <iterator>
#include <string>
#include <string_view>

#include "absl/types/span.h"
#include "google/protobuf/message.h"
#include "tests/dice.h"

namespace plait::fuzz {

class Mutator : public Dice {
 public:
  using Dice::Dice;
  virtual ~Mutator() = default;

  // `items` is not empty.
  template <typename Items>
  auto& Among(Items&& items) {
    return items[Below(std::size(items))];
  }

  // Most are small. The rest lie at the edge of a vector, of a limit or of an integer type.
  int64_t EdgeInt();
  double EdgeReal();

  // A guided fuzzer has a better way, which knows what the reader compares its input with.
  virtual void ChangeBytes(std::string& bytes);

  // Changes bytes, or replaces a number or a word, perhaps with one of `other`.
  void ChangeText(std::string& text, std::string_view other);

  // Sets, clears, repeats or moves one field, at any depth. It may copy a string or a message from
  // elsewhere in `message` or from `other`.
  void ChangeMessage(google::protobuf::Message& message, google::protobuf::Message& other);

  // Likewise, for the binary encoding of a `Message`, or now and then for its bytes.
  template <typename Message>
  void ChangeEncoded(std::string& bytes, std::string_view other_bytes) {
    Message message, other;
    if (OneIn(8) || !message.ParseFromString(bytes)) return ChangeBytes(bytes);
    if (!other.ParseFromString(other_bytes)) other.Clear();
    ChangeMessage(message, other);
    bytes = message.SerializeAsString();
  }
};

}  // namespace plait::fuzz

#endif  // PLAIT_TESTS_FUZZ_MUTATOR_H_
