#include "device/comm/threads_testing.h"

#include <algorithm>
#include <cstring>
#include <map>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "glog/logging.h"

namespace plait {
namespace {

// What the ranks have brought to each collective, by its number and then by rank.
struct Board {
  std::mutex mutex;
  std::map<int64_t, std::map<int, std::string>> operands;
  std::map<int64_t, std::string> names;
};

template <typename T>
void AddUp(const std::map<int, std::string>& operands, int64_t first, int64_t count, void* to) {
  std::vector<T> sums(count);
  for (const auto& [rank, bytes] : operands) {
    std::vector<T> terms(count);
    std::memcpy(terms.data(), bytes.data() + first * sizeof(T), count * sizeof(T));
    std::ranges::transform(sums, terms, sums.begin(), std::plus());
  }
  std::memcpy(to, sums.data(), count * sizeof(T));
}

class ThreadTransport final : public Transport {
 public:
  ThreadTransport(Board& board, int rank, int size) : board_(board), rank_(rank), size_(size) {}

  int rank() const override { return rank_; }
  int size() const override { return size_; }

  absl::Status Start(const Collective& collective, void* to, const void* from) override {
    collective_ = collective;
    to_ = static_cast<char*>(to);
    const int64_t parts = collective.kind == Collective::Kind::kReduceScatter ? size_ : 1;
    const std::string name = collective.ToString() + std::to_string(collective.root);
    const std::scoped_lock lock(board_.mutex);
    CHECK_EQ(board_.names.try_emplace(++number_, name).first->second, name);
    board_.operands[number_][rank_].assign(static_cast<const char*>(from),
                                           parts * collective.count * collective.element_bytes());
    return absl::OkStatus();
  }

  absl::StatusOr<bool> Poll() override {
    using enum Collective::Kind;
    const std::scoped_lock lock(board_.mutex);
    const std::map<int, std::string>& operands = board_.operands[number_];
    if (std::ssize(operands) < size_) return false;
    board_.operands.erase(number_ - 1);  // Every rank has finished with it.
    if (collective_.kind == kBroadcast) {
      std::ranges::copy(operands.at(collective_.root), to_);
    } else if (collective_.kind == kAllGather) {
      for (const auto& [rank, bytes] : operands) to_ = std::ranges::copy(bytes, to_).out;
    } else {
      constexpr std::array kAdders = {AddUp<uint8_t>, AddUp<uint64_t>, AddUp<float>, AddUp<double>};
      kAdders[static_cast<int>(collective_.element)](
          operands, collective_.kind == kAllReduce ? 0 : rank_ * collective_.count,
          collective_.count, to_);
    }
    return true;
  }

 private:
  Board& board_;
  const int rank_, size_;
  int64_t number_ = 0;
  Collective collective_ = {};
  char* to_ = nullptr;
};

}  // namespace

void OnRanks(int size, absl::FunctionRef<void(const std::shared_ptr<Ranks>&)> body,
             double timeout_seconds) {
  Board board;
  std::vector<std::jthread> threads;
  threads.reserve(size);
  for (int rank = 0; rank < size; ++rank) {
    threads.emplace_back([&, rank] {
      const auto ranks =
          Ranks::Over(std::make_unique<ThreadTransport>(board, rank, size), 60).value();
      if (ranks->comm()) ranks->comm()->set_timeout_seconds(timeout_seconds);
      body(ranks);
    });
  }
}

}  // namespace plait
