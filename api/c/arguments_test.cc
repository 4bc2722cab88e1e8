#include <cstddef>
#include <cstdint>

#include "api/c/testing.h"

namespace plait {
namespace {

// Frees the error.
void ExpectRefused(plait_error* error, const std::string& words,
                   plait_code code = PLAIT_INVALID_ARGUMENT) {
  EXPECT_THAT(plait_error_message(error), testing::HasSubstr(words));
  EXPECT_EQ(plait_error_code(error), code) << words;
  plait_error_free(error);
}

void CountRelease(void* count) { ++*static_cast<int*>(count); }

TEST(ArgumentsTest, NullHandlesGiveErrors) {
  for (plait_error* error : {
           plait_tensor_zeros({PLAIT_BOOL}, nullptr),
           plait_tensor_placeholder({PLAIT_BOOL}, nullptr),
           plait_program_load("m.pb", nullptr),
           plait_canceller_create(nullptr),
           plait_session_memory(nullptr, nullptr, 0, nullptr),
           plait_session_release_memory(nullptr, 0),
           plait_state_variable(nullptr, 0, nullptr),
           plait_state_snapshot(nullptr, nullptr, 0, nullptr),
           plait_state_set(nullptr, nullptr, nullptr, 0),
           plait_state_save(nullptr, "path", nullptr, nullptr, 0),
           plait_state_load(nullptr, "path", nullptr),
           plait_function_input(nullptr, 0, nullptr),
           plait_function_run(nullptr, nullptr, 0, nullptr, nullptr, 0),
           plait_function_warm(nullptr, nullptr, 0, nullptr, nullptr, 0),
           plait_function_start(nullptr, nullptr, 0, nullptr, nullptr, nullptr, nullptr),
           plait_run_wait(nullptr, nullptr, 0),
       }) {
    ExpectRefused(error, "is null");
  }
}

TEST(ArgumentsTest, AFailureLeavesTheResultNull) {
  const auto expect_null = []<typename Handle>(Handle*, auto create, auto... arguments) {
    int stale = 0;
    auto* handle = reinterpret_cast<Handle*>(&stale);
    ExpectRefused(create(arguments..., &handle), "is null");
    EXPECT_EQ(handle, nullptr);
  };
  plait_tensor* const tensor = nullptr;
  expect_null(tensor, plait_tensor_share, nullptr);
  expect_null(tensor, plait_tensor_wrap, nullptr, nullptr, nullptr);
  expect_null(tensor, plait_state_get, nullptr, "name");
  plait_program* const program = nullptr;
  expect_null(program, plait_program_load, nullptr);
  expect_null(program, plait_program_parse, PLAIT_FORMAT_PB, nullptr, 1, nullptr);
  expect_null(static_cast<plait_session*>(nullptr), plait_session_create, nullptr, nullptr);
  expect_null(static_cast<plait_metadata*>(nullptr), plait_state_load, nullptr, "path");
  expect_null(static_cast<plait_function*>(nullptr), plait_session_function, nullptr, "", nullptr,
              0);
}

TEST(ArgumentsTest, NullHandlesGiveZeroWhereNothingCanFail) {
  plait_error_free(nullptr);
  plait_tensor_free(nullptr);
  plait_program_free(nullptr);
  plait_allocator_free(nullptr);
  plait_session_free(nullptr);
  plait_metadata_free(nullptr);
  plait_canceller_cancel(nullptr);
  plait_canceller_free(nullptr);
  plait_run_cancel(nullptr);
  plait_run_free(nullptr);
  EXPECT_FALSE(plait_error_code(nullptr) || *plait_error_message(nullptr));
  EXPECT_FALSE(plait_tensor_type(nullptr).dtype || plait_tensor_element_count(nullptr) ||
               plait_tensor_data(nullptr));
  EXPECT_FALSE(plait_session_entry_name(nullptr, 0) || plait_session_native_context(nullptr));
  EXPECT_FALSE(plait_state_count(nullptr) || plait_state_version(nullptr));
  EXPECT_FALSE(plait_metadata_key(nullptr, 0) || plait_metadata_value(nullptr, 0));
  EXPECT_FALSE(plait_function_input_count(nullptr) || plait_function_output_name(nullptr, 0) ||
               plait_function_is_step(nullptr) || plait_run_is_done(nullptr));
}

TEST(ArgumentsTest, AnErrorIsNeverSuccess) {
  ExpectRefused(plait_error_create(PLAIT_OK, "fine"), "fine", PLAIT_UNKNOWN);
  ExpectRefused(plait_error_create(99, nullptr), "", PLAIT_UNKNOWN);
}

TEST(ArgumentsTest, DTypesHaveTheirNumbers) {
  std::string names;
  for (plait_dtype dtype : {PLAIT_FLOAT16, PLAIT_BFLOAT16, PLAIT_FLOAT32, PLAIT_FLOAT64, PLAIT_BOOL,
                            PLAIT_INT8, PLAIT_INT16, PLAIT_INT32, PLAIT_INT64, PLAIT_UINT8,
                            PLAIT_UINT16, PLAIT_UINT32, PLAIT_UINT64}) {
    names += plait_dtype_name(dtype) + std::string(" ");
  }
  EXPECT_EQ(names, "f16 bf16 f32 f64 bool i8 i16 i32 i64 u8 u16 u32 u64 ");
  EXPECT_EQ(plait_dtype_size(PLAIT_BFLOAT16), 2);
  EXPECT_FALSE(*plait_dtype_name(27) || plait_dtype_size(257));
}

TEST(ArgumentsTest, AMalformedBufferIsRefusedAndReleased) {
  float data[6];
  const int64_t shape[] = {2, 3}, negative[] = {-1}, vast[] = {INT64_MAX, INT64_MAX};
  const int64_t backwards[] = {-3, 1}, gapped[] = {4, 1};
  const plait_buffer good = {sizeof good, {PLAIT_FLOAT32, 2, shape}, data, sizeof data};
  const std::pair<std::function<void(plait_buffer&)>, std::string> cases[] = {
      {[](plait_buffer& b) { b.size = 0; }, "buffer has a size of 0"},
      {[](plait_buffer& b) { b.type.dtype = 257; }, "257 is not a dtype"},
      {[](plait_buffer& b) { b.type.rank = -1; }, "the rank is -1"},
      {[](plait_buffer& b) { b.type.rank = 33; }, "the rank is 33"},
      {[](plait_buffer& b) { b.type.shape = nullptr; }, "the shape is null"},
      {[&](plait_buffer& b) { b.type = {PLAIT_BOOL, 1, negative}; }, "negative size"},
      {[&](plait_buffer& b) { b.type.shape = vast; }, "larger than the limit"},
      {[](plait_buffer& b) { b.data = nullptr; }, "buffer.data is null"},
      {[](plait_buffer& b) { b.device = "tpu"; }, "tpu"},
      {[](plait_buffer& b) { --b.bytes; }, "within the buffer's 23 bytes"},
      {[](plait_buffer& b) { b.offset = 4; }, "does not lie within"},
      {[](plait_buffer& b) { b.offset = SIZE_MAX; }, "does not lie within"},
      {[&](plait_buffer& b) { b.strides = backwards; }, "does not lie within"},
      {[&](plait_buffer& b) { b.strides = gapped; }, "does not lie within"},
      {[&](plait_buffer& b) { b.strides = vast; }, "does not lie within"},
  };
  for (const auto& [spoil, words] : cases) {
    plait_buffer buffer = good;
    spoil(buffer);
    int releases = 0;
    plait_tensor* tensor = nullptr;
    ExpectRefused(plait_tensor_wrap(&buffer, CountRelease, &releases, &tensor), words);
    EXPECT_EQ(releases, 1) << words;
  }
  int releases = 0;
  ExpectRefused(plait_tensor_wrap(&good, CountRelease, &releases, nullptr), "is null");
  plait_allocator* allocator = nullptr;
  ExpectRefused(plait_allocator_create(nullptr, nullptr, CountRelease, &releases, &allocator),
                "allocate is null");
  EXPECT_EQ(releases, 2);
}

TEST(ArgumentsTest, OptionsMayComeFromAnEarlierOrALaterRelease) {
  const Program program = Program::Parse(PLAIT_FORMAT_PBTXT, "version: 1 opset: 21 blocks {}");
  const auto open = [&](const plait_session_options& options) {
    plait_session* session = nullptr;
    plait_error* error = plait_session_create(program.get(), &options, &session);
    plait_session_free(session);
    return error;
  };
  EXPECT_EQ(open({.size = offsetof(plait_session_options, kernels), .kernels = 99}), nullptr);
  struct {
    plait_session_options known;
    int64_t novel;
  } later = {{.size = sizeof later}, 0};
  EXPECT_EQ(open(later.known), nullptr);
  later.novel = 1;
  ExpectRefused(open(later.known), "newer than Plait", PLAIT_UNIMPLEMENTED);

  constexpr size_t kSize = sizeof(plait_session_options);
  ExpectRefused(open({}), "options has a size of 0");
  ExpectRefused(open({.size = SIZE_MAX - 7}), "options has a size of");
  ExpectRefused(open({.size = kSize, .device = "tpu"}), "tpu");
  ExpectRefused(open({.size = kSize, .threads = -1}), "threads");
  ExpectRefused(open({.size = kSize, .streams = -1}), "streams");
  ExpectRefused(open({.size = kSize, .kernels = 3}), "options.kernels cannot be 3");
  ExpectRefused(open({.size = kSize, .max_cached_plans = -1}), "max_cached_plans");
  ExpectRefused(open({.size = kSize, .max_async_readers = -1}), "max_async_readers");
  ExpectRefused(open({.size = kSize, .log_level = -2}), "options.log_level cannot be -2");
  ExpectRefused(open({.size = kSize, .custom_op_count = 1}), "options.custom_ops is null");
  const plait_custom_op shapeless = {.size = sizeof shapeless, .type = "test.Op"};
  const plait_custom_op* const ops[] = {&shapeless};
  ExpectRefused(open({.size = kSize, .custom_ops = ops, .custom_op_count = 1}),
                "options.custom_ops[0]: op.shape is null");
}

TEST(ArgumentsTest, AMalformedCallIsRefusedAndChangesNothing) {
  const Session session = OpenText(kTotals);
  plait_function* const add = session.GetFunction("add").get();
  const Tensor x = Pair(1, 2), hollow = Tensor::Placeholder(PLAIT_FLOAT32, {2});
  plait_tensor* const inputs[] = {x.get(), nullptr, hollow.get()};
  plait_tensor* results[] = {x.get(), x.get()};
  ExpectRefused(plait_function_run(add, inputs, 1, nullptr, results, 2), "room for 2 results");
  EXPECT_THAT(results, testing::Each(nullptr));
  ExpectRefused(plait_function_run(add, inputs, 1, nullptr, nullptr, 1), "results is null");
  ExpectRefused(plait_function_run(add, nullptr, 1, nullptr, results, 1), "inputs is null");
  ExpectRefused(plait_function_run(add, inputs, 0, nullptr, results, 1), "input");
  ExpectRefused(plait_function_run(add, inputs + 1, 1, nullptr, results, 1), "inputs[0] is null");
  ExpectRefused(plait_function_run(add, inputs + 2, 1, nullptr, results, 1), "is a placeholder");
  const plait_run_options into = {.size = sizeof into, .outputs = inputs + 2, .output_count = 1};
  ExpectRefused(plait_function_run(add, inputs, 1, &into, results, 1), "is a placeholder");

  const char* const names[] = {"total", "total", nullptr};
  ExpectRefused(plait_state_set(session.get(), names + 2, inputs, 1), "names[0] is null");
  ExpectRefused(plait_state_set(session.get(), names, inputs + 2, 1), "is a placeholder");
  ExpectRefused(plait_state_save(session.get(), "", names, names, 2), "\"total\" is repeated");
  plait_variable variable;
  ExpectRefused(plait_function_input(add, 1, &variable), "index is 1", PLAIT_OUT_OF_RANGE);
  ExpectRefused(plait_state_variable(session.get(), 2, &variable), "index is 2",
                PLAIT_OUT_OF_RANGE);
  EXPECT_EQ(session.state_version(), 0);
}

TEST(ArgumentsTest, TheWrapperRefusesWhatCCouldNotSee) {
  EXPECT_THAT([] { Program::Load(std::string("a.pb\0b", 6)); },
              Fails(PLAIT_INVALID_ARGUMENT, "null character"));
  EXPECT_THAT([] { Tensor::Of<float>({3}, {1}); }, Fails(PLAIT_INVALID_ARGUMENT, "needs 3 values"));
  EXPECT_THAT([] { Pair(1, 2).data<int32_t>(); }, Fails(PLAIT_INVALID_ARGUMENT, "f32, not i32"));
}

}  // namespace
}  // namespace plait
