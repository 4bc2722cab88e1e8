// The C API from C99: a custom op, a borrowed input, and a run of each kind.

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "plait/plait.h"

#define EXPECT(condition) Expect((condition), #condition, __LINE__)
#define EXPECT_OK(call) ExpectOk((call), __LINE__)

static const char kProgram[] =
    "version: 1 opset: 21 state { name: 'total' dtype: INT32 } blocks {"
    "  inputs { name: 'x' dtype: INT32 }"
    "  ops { type: 'test.Times' inputs: 'x' outputs: 'x' }"
    "  ops { type: 'Add' inputs: ['total', 'x'] outputs: 'total' }"
    "  outputs: 'total' }";

static void Expect(int holds, const char* text, int line) {
  if (holds) return;
  fprintf(stderr, "line %d: %s\n", line, text);
  exit(1);
}

static void ExpectOk(const plait_error* error, int line) {
  Expect(error == NULL, plait_error_message(error), line);
}

static int32_t* Element(const plait_tensor* tensor) { return plait_tensor_data(tensor); }

static plait_error* SameType(void* user, const plait_op_call* call) {
  (void)user;
  return plait_tensor_placeholder(plait_tensor_type(call->inputs[0]), &call->outputs[0]);
}

static plait_error* Times(void* factor, const plait_op_call* call) {
  if (*Element(call->inputs[0]) < 0) return plait_error_create(PLAIT_OUT_OF_RANGE, "negative");
  *Element(call->outputs[0]) = *Element(call->inputs[0]) * *(int32_t*)factor;
  return NULL;
}

static void Count(void* count) { ++*(int*)count; }

static void Keep(void* kept, const plait_error* error, const plait_tensor* const* results,
                 size_t count) {
  EXPECT_OK(error);
  EXPECT(count == 1);
  EXPECT_OK(plait_tensor_share(results[0], kept));
}

int main(void) {
  EXPECT(strcmp(plait_version(), PLAIT_VERSION) == 0);

  int32_t factor = 3;
  const plait_custom_op times = {sizeof times, "test.Times", 1, 1, SameType, Times, NULL, &factor};
  const plait_custom_op* ops[] = {&times};
  const plait_session_options options = {
      .size = sizeof options, .custom_ops = ops, .custom_op_count = 1};
  plait_program* program;
  plait_session* session;
  plait_function* step;
  EXPECT_OK(plait_program_parse(PLAIT_FORMAT_PBTXT, kProgram, strlen(kProgram), NULL, &program));
  EXPECT_OK(plait_session_create(program, &options, &session));
  plait_program_free(program);
  EXPECT_OK(plait_session_function(session, NULL, NULL, 0, &step));

  int32_t x = 2;
  int releases = 0;
  const plait_buffer buffer = {
      .size = sizeof buffer, .type = {.dtype = PLAIT_INT32}, .data = &x, .bytes = sizeof x};
  plait_tensor *input, *total;
  EXPECT_OK(plait_tensor_wrap(&buffer, Count, &releases, &input));
  EXPECT_OK(plait_function_run(step, &input, 1, NULL, &total, 1));
  EXPECT(*Element(total) == 6);
  plait_tensor_free(total);

  x = -1;
  plait_error* error = plait_function_run(step, &input, 1, NULL, &total, 1);
  EXPECT(plait_error_code(error) == PLAIT_OUT_OF_RANGE && total == NULL);
  plait_error_free(error);

  x = 10;
  plait_run* run;
  EXPECT_OK(plait_function_start(step, &input, 1, NULL, Keep, &total, &run));
  EXPECT(releases == 0);
  plait_tensor_free(input);
  EXPECT_OK(plait_run_wait(run, NULL, 0));
  EXPECT(releases == 1);
  plait_run_free(run);
  plait_session_free(session);
  EXPECT(*Element(total) == 36);
  plait_tensor_free(total);
  return 0;
}
