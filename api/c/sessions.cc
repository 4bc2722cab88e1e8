// Programs, sessions and their memory, for C.

#include <initializer_list>

#include "api/c/arguments.h"
#include "api/c/custom_ops.h"
#include "device/comm/ranks.h"
#include "device/fork.h"
#include "formats/program_file.h"

namespace plait::c {
namespace {

class CallersAllocator : public Allocator {
 public:
  CallersAllocator(plait_allocate_callback allocate, plait_deallocate_callback deallocate,
                   void* user, std::shared_ptr<void> owner)
      : allocate_(allocate), deallocate_(deallocate), user_(user), owner_(std::move(owner)) {}

  void* Allocate(size_t bytes, size_t alignment) override {
    return allocate_(user_, bytes, alignment);
  }
  void Deallocate(void* handle, size_t bytes) override { deallocate_(user_, handle, bytes); }

 private:
  plait_allocate_callback allocate_;
  plait_deallocate_callback deallocate_;
  void* user_;
  std::shared_ptr<void> owner_;
};

// `meanings` are those of the numbers from `first` on.
template <typename Enum>
absl::StatusOr<Enum> ReadEnum(std::string_view name, int32_t number, int32_t first,
                              std::initializer_list<Enum> meanings) {
  const int64_t index = int64_t{number} - first;
  if (index < 0 || index >= std::ssize(meanings)) return Invalid(name, " cannot be ", number);
  return meanings.begin()[index];
}

absl::StatusOr<std::string_view> ReadBytes(std::string_view name, const void* data, size_t bytes) {
  ASSIGN_OR_RETURN(const auto array, ReadArray(name, static_cast<const char*>(data), bytes));
  return std::string_view(array.data(), array.size());
}

std::shared_ptr<Allocator> ReadAllocator(const plait_allocator* allocator) {
  return allocator ? *Unwrap(allocator) : nullptr;
}

absl::StatusOr<SessionOptions> ReadSessionOptions(const plait_session_options& given) {
  SessionOptions options{.threads = given.threads,
                         .streams = given.streams,
                         .allow_tf32 = given.allow_tf32 != 0,
                         .seed = given.seed,
                         .memory_cap = given.memory_cap,
                         .host_allocator = ReadAllocator(given.host_allocator),
                         .device_allocator = ReadAllocator(given.device_allocator),
                         .pinned_allocator = ReadAllocator(given.pinned_allocator)};
  if (given.ranks != nullptr) options.ranks = *Unwrap(given.ranks);
  options.shard_optimizer = given.shard_optimizer != 0;
  ASSIGN_OR_RETURN(const auto names, ReadStrings("options.sample_inputs", given.sample_inputs,
                                                 given.sample_axis_count));
  ASSIGN_OR_RETURN(const auto axes,
                   ReadArray("options.sample_axes", given.sample_axes, given.sample_axis_count));
  for (size_t i = 0; i < names.size(); ++i) options.sample_axes[names[i]] = axes[i];
  RETURN_IF_ERROR(options.SetDevices(given.device ? given.device : "cpu"));
  ASSIGN_OR_RETURN(options.kernels,
                   ReadEnum("options.kernels", given.kernels, PLAIT_KERNELS_TUNED,
                            {KernelTier::kTuned, KernelTier::kPortable, KernelTier::kReference}));
  if (given.max_cached_plans != 0) options.max_cached_plans = given.max_cached_plans;
  if (given.max_async_readers != 0) options.max_async_readers = given.max_async_readers;

  ASSIGN_OR_RETURN(
      options.log_level,
      ReadEnum("options.log_level", given.log_level, PLAIT_LOG_DEBUG,
               {LogLevel::kDebug, LogLevel::kInfo, LogLevel::kWarning, LogLevel::kError}));
  if (given.log != nullptr) {
    options.log = [log = given.log, user = given.log_user](LogLevel level, std::string_view text) {
      log(user, PLAIT_LOG_DEBUG + static_cast<int>(level), std::string(text).c_str());
    };
  }

  ASSIGN_OR_RETURN(const auto ops,
                   ReadArray("options.custom_ops", given.custom_ops, given.custom_op_count));
  for (size_t i = 0; i < ops.size(); ++i) {
    ASSIGN_OR_RETURN(options.custom_ops.emplace_back(), ReadCustomOp(ops[i]),
                     Within(absl::StrCat("options.custom_ops[", i, "]"), _));
  }
  return options;
}

}  // namespace

extern "C" {

const char* plait_version() { return PLAIT_VERSION; }

plait_error* plait_program_load(const char* path, plait_program** program) {
  return Create(program, [&]() -> absl::StatusOr<plait_program*> {
    REQUIRE(path);
    const ForkDelay while_tables_are_made;
    ASSIGN_OR_RETURN(Program loaded, LoadProgram(path));
    return NewHandle(std::move(loaded));
  });
}

plait_error* plait_program_parse(plait_format format, const void* data, size_t bytes,
                                 const plait_parse_options* options, plait_program** program) {
  return Create(program, [&]() -> absl::StatusOr<plait_program*> {
    ASSIGN_OR_RETURN(
        const ProgramFormat known,
        ReadEnum("format", format, PLAIT_FORMAT_PB,
                 {ProgramFormat::kBinary, ProgramFormat::kText, ProgramFormat::kOnnx}));
    ASSIGN_OR_RETURN(const std::string_view contents, ReadBytes("data", data, bytes));
    ASSIGN_OR_RETURN(const plait_parse_options given, ReadSized("options", options));
    WeightsSource weights;
    ASSIGN_OR_RETURN(weights.contents.view,
                     ReadBytes("options.weights", given.weights, given.weights_bytes));
    if (given.folder != nullptr) weights.folder = given.folder;
    const ForkDelay while_tables_are_made;
    ASSIGN_OR_RETURN(Program parsed, ParseProgram(contents, known, weights));
    return NewHandle(std::move(parsed));
  });
}

void plait_program_free(plait_program* program) { delete Unwrap(program); }

plait_error* plait_allocator_create(plait_allocate_callback allocate,
                                    plait_deallocate_callback deallocate,
                                    plait_release_callback release, void* user,
                                    plait_allocator** allocator) {
  return Adopt(release, user, allocator,
               [&](std::shared_ptr<void> owner) -> absl::StatusOr<plait_allocator*> {
                 REQUIRE(allocate);
                 REQUIRE(deallocate);
                 return NewHandle<std::shared_ptr<Allocator>>(std::make_shared<CallersAllocator>(
                     allocate, deallocate, user, std::move(owner)));
               });
}

void plait_allocator_free(plait_allocator* allocator) { delete Unwrap(allocator); }

plait_error* plait_session_create(const plait_program* program,
                                  const plait_session_options* options, plait_session** session) {
  return Create(session, [&]() -> absl::StatusOr<plait_session*> {
    REQUIRE(program);
    ASSIGN_OR_RETURN(const plait_session_options given, ReadSized("options", options));
    ASSIGN_OR_RETURN(const SessionOptions settings, ReadSessionOptions(given),
                     given.ranks ? (*Unwrap(given.ranks))->Agree("", _) : absl::Status(_));
    ASSIGN_OR_RETURN(std::unique_ptr<Session> created, Session::Create(*Unwrap(program), settings));
    return NewHandle(NamedSession{created->entry_names(), std::move(created)});
  });
}

void plait_session_free(plait_session* session) { delete Unwrap(session); }

size_t plait_session_entry_count(const plait_session* session) {
  return session ? Unwrap(session)->entry_names.size() : 0;
}

const char* plait_session_entry_name(const plait_session* session, size_t index) {
  if (index >= plait_session_entry_count(session)) return nullptr;
  return Unwrap(session)->entry_names[index].c_str();
}

void* plait_session_native_context(const plait_session* session) {
  return session ? Unwrap(session)->session->native_context() : nullptr;
}

plait_error* plait_session_memory(const plait_session* session, plait_memory* accounts,
                                  size_t capacity, size_t* count) {
  return Guard([&]() -> absl::Status {
    REQUIRE(session);
    RETURN_IF_ERROR(ReadArray("accounts", accounts, capacity).status());
    const std::vector<MemoryAccount> all = Unwrap(session)->session->Memory();
    if (count != nullptr) *count = all.size();
    for (size_t i = 0; i < capacity && i < all.size(); ++i) {
      const auto& [place, pinned, bytes] = all[i];
      accounts[i] = {.pinned = pinned, .in_use = bytes.in_use, .peak = bytes.peak};
      place.ToString().copy(accounts[i].device, sizeof accounts[i].device - 1);
    }
    return absl::OkStatus();
  });
}

plait_error* plait_session_release_memory(plait_session* session, int32_t plans) {
  return Guard([&]() -> absl::Status {
    REQUIRE(session);
    Unwrap(session)->session->ReleaseMemory(plans != 0);
    return absl::OkStatus();
  });
}

plait_error* plait_session_replicas_agree(const plait_session* session, int32_t* agree) {
  return Guard([&]() -> absl::Status {
    REQUIRE(session);
    REQUIRE(agree);
    ASSIGN_OR_RETURN(*agree, Unwrap(session)->session->ReplicasAgree());
    return absl::OkStatus();
  });
}

}  // extern "C"
}  // namespace plait::c
