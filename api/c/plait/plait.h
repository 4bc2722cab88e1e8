// Plait's C API, for C99 and later. plait/plait.hpp wraps it for C++.
//
// Errors. A function that can fail returns NULL on success, and otherwise an error for the caller
// to free. It has then changed nothing, and the handles that it would have made are NULL. A
// function that cannot fail gives zero or NULL for a NULL handle. None throws, aborts or prints.
//
// Ownership. A handle that comes through a `T**` is the caller's, to pass once to its `_free`
// function, unless its comment says otherwise. Arguments are borrowed for the call.
//
// Threads. Any threads may use a handle at once. Callbacks come on any thread, concurrently, and
// must not throw.
//
// Forks. `fork` waits up to a second for the calls of other threads. The child may then use and
// free all that it has inherited, and make more, with these exceptions, which fail with
// PLAIT_FAILED_PRECONDITION but may be freed: ranks, CUDA or OpenCL if the parent had used them, a
// session with a call that outlasted the wait, and a `plait_run` that had not ended. A child that
// is forked in a custom op, allocator or log must not return from it.
//
// Stability. Later releases only add to this file. A struct that begins with `size` may grow, so
// set that and leave the rest zero for the defaults. NULL options are the defaults too.
//
//   plait_session_options options = {.size = sizeof options, .threads = 2};

#ifndef PLAIT_PLAIT_H_
#define PLAIT_PLAIT_H_

#include <stddef.h>
#include <stdint.h>

#include "version.h"

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)
// NOLINTBEGIN(modernize-use-using)

// The `PLAIT_VERSION` of the library, which may be later than that of this header.
const char* plait_version(void);

// ---- Errors

// Numbered as in gRPC.
typedef int32_t plait_code;
enum {
  PLAIT_OK = 0,
  PLAIT_CANCELLED = 1,
  PLAIT_UNKNOWN = 2,
  PLAIT_INVALID_ARGUMENT = 3,
  PLAIT_DEADLINE_EXCEEDED = 4,
  PLAIT_NOT_FOUND = 5,
  PLAIT_ALREADY_EXISTS = 6,
  PLAIT_PERMISSION_DENIED = 7,
  PLAIT_RESOURCE_EXHAUSTED = 8,
  PLAIT_FAILED_PRECONDITION = 9,
  PLAIT_ABORTED = 10,
  PLAIT_OUT_OF_RANGE = 11,
  PLAIT_UNIMPLEMENTED = 12,
  PLAIT_INTERNAL = 13,
  PLAIT_UNAVAILABLE = 14,
  PLAIT_DATA_LOSS = 15
};

typedef struct plait_error plait_error;

// For a custom op to return. It is never NULL, and a code that is no error's becomes PLAIT_UNKNOWN.
plait_error* plait_error_create(plait_code code, const char* message);
void plait_error_free(plait_error* error);
plait_code plait_error_code(const plait_error* error);
// Lasts as long as the error. Empty for NULL.
const char* plait_error_message(const plait_error* error);

// ---- Tensors

// Numbered as in ONNX. A bool is a byte that is 0 or 1, and a complex number is its real part and
// then its imaginary one. An element of 2 or 4 bits takes the low bits of a byte of its own.
typedef int32_t plait_dtype;
enum {
  PLAIT_FLOAT32 = 1,
  PLAIT_UINT8 = 2,
  PLAIT_INT8 = 3,
  PLAIT_UINT16 = 4,
  PLAIT_INT16 = 5,
  PLAIT_INT32 = 6,
  PLAIT_INT64 = 7,
  PLAIT_STRING = 8,
  PLAIT_BOOL = 9,
  PLAIT_FLOAT16 = 10,
  PLAIT_FLOAT64 = 11,
  PLAIT_UINT32 = 12,
  PLAIT_UINT64 = 13,
  PLAIT_COMPLEX64 = 14,
  PLAIT_COMPLEX128 = 15,
  PLAIT_BFLOAT16 = 16,
  PLAIT_FLOAT8E4M3FN = 17,
  PLAIT_FLOAT8E4M3FNUZ = 18,
  PLAIT_FLOAT8E5M2 = 19,
  PLAIT_FLOAT8E5M2FNUZ = 20,
  PLAIT_UINT4 = 21,
  PLAIT_INT4 = 22,
  PLAIT_FLOAT4E2M1 = 23,
  PLAIT_FLOAT8E8M0 = 24,
  PLAIT_UINT2 = 25,
  PLAIT_INT2 = 26,
  // These stand for the dtype of a value that is no tensor. A sequence's shape is its length,
  // and a sparse tensor's is that of the dense one.
  PLAIT_SPARSE = 253,
  PLAIT_SEQUENCE = 254,
  PLAIT_ABSENT = 255
};

// Such as "f32" and 4; "" and 0 for what is no dtype. The size is also 0 for a string and for
// the last three above.
const char* plait_dtype_name(plait_dtype dtype);
size_t plait_dtype_size(plait_dtype dtype);

enum { PLAIT_MAX_RANK = 32, PLAIT_ANY = -1 };

// Only in the type of a function's input may the rank, or a size, be PLAIT_ANY.
typedef struct plait_type {
  plait_dtype dtype;
  int32_t rank;
  const int64_t* shape;
} plait_type;

// A view of elements. Those that Plait allocates are on the host, dense and in row-major order.
typedef struct plait_tensor plait_tensor;

// Says that Plait has finished with something of the caller's.
typedef void (*plait_release_callback)(void* user);

// Memory of the caller's, and the tensor in it.
typedef struct plait_buffer {
  size_t size;
  plait_type type;
  // An address on the host. On a device, a `CUdeviceptr` or `cl_mem` of the session's context.
  void* data;
  // How much there is at `data`. Every element must lie within it.
  size_t bytes;
  // Where element [0, 0, ...] is, in bytes from `data`.
  size_t offset;
  // In elements, one for each axis, or NULL for row-major. Only an input or a new value of state,
  // on the host, may have others.
  const int64_t* strides;
  // "cuda[:N]" or "opencl[:N]", or NULL for the host.
  const char* device;
} plait_buffer;

plait_error* plait_tensor_zeros(plait_type type, plait_tensor** tensor);

// Copies nothing. `release`, if not NULL, is called exactly once: before this returns if it fails,
// and otherwise when every handle to the tensor has been freed and no run holds it.
plait_error* plait_tensor_wrap(const plait_buffer* buffer, plait_release_callback release,
                               void* user, plait_tensor** tensor);

// A type with no elements behind it, for `plait_function_warm` and for custom ops' shape rules.
plait_error* plait_tensor_placeholder(plait_type type, plait_tensor** tensor);

// Another handle to the same elements.
plait_error* plait_tensor_share(const plait_tensor* original, plait_tensor** tensor);
void plait_tensor_free(plait_tensor* tensor);

// The shape lasts as long as the handle.
plait_type plait_tensor_type(const plait_tensor* tensor);
int64_t plait_tensor_element_count(const plait_tensor* tensor);
// The address of element [0, 0, ...]. NULL for a placeholder, on a device, and where the size of
// the dtype is 0.
void* plait_tensor_data(const plait_tensor* tensor);

// ---- Strings, sequences and optionals
//
// Each is a `plait_tensor` on the host that never changes, so none can wrap the caller's memory or
// be among `plait_run_options.outputs`. An optional that has a value is just that value.

// Any bytes, usually UTF-8. No null follows them.
typedef struct plait_string {
  const char* data;
  size_t size;
} plait_string;

// Copies the strings, which are exactly the elements of `type`, whose dtype is PLAIT_STRING.
plait_error* plait_tensor_strings(plait_type type, const plait_string* strings, size_t count,
                                  plait_tensor** tensor);
// `index` counts in row-major order. The bytes last as long as the handle.
plait_error* plait_tensor_string(const plait_tensor* tensor, size_t index, plait_string* string);

// Shares the elements of `items`, which are tensors on the host.
plait_error* plait_tensor_sequence(plait_tensor* const* items, size_t count,
                                   plait_tensor** sequence);
plait_error* plait_tensor_item(const plait_tensor* sequence, size_t index, plait_tensor** item);

// The optional that has no value.
plait_error* plait_tensor_absent(plait_tensor** absent);

// ---- Sparse tensors
//
// One is a `plait_tensor` on the host, of dtype PLAIT_SPARSE: a list of entries in any order, where
// those at one position add up. It cannot be among `plait_run_options.outputs`. Its `values` are a
// vector, and its indices are PLAIT_INT32 or PLAIT_INT64. An index out of range is an error.

// `indices` are each value's coordinates, as [count, rank], or its position in row-major order, as
// [count]. It copies those, and shares the values.
plait_error* plait_tensor_coo(const int64_t* shape, size_t rank, const plait_tensor* indices,
                              const plait_tensor* values, plait_tensor** sparse);
// Row `i` has the entries from `indptr[i]` up to `indptr[i + 1]`, and `indices` are their columns.
// It shares all three, unless they have strides or the two kinds of index differ in type.
plait_error* plait_tensor_csr(int64_t rows, int64_t columns, const plait_tensor* indptr,
                              const plait_tensor* indices, const plait_tensor* values,
                              plait_tensor** sparse);
// Makes handles to its parts, which are for reading. Unless it is CSR, `*indptr` is NULL and
// `*indices` are coordinates, of PLAIT_INT64.
plait_error* plait_tensor_sparse_parts(const plait_tensor* sparse, plait_tensor** indptr,
                                       plait_tensor** indices, plait_tensor** values);

// ---- Programs

// It never changes. Any number of sessions may be made from one, and may outlive it.
typedef struct plait_program plait_program;

typedef int32_t plait_format;
enum { PLAIT_FORMAT_PB = 1, PLAIT_FORMAT_PBTXT = 2, PLAIT_FORMAT_ONNX = 3 };

// Where a program in memory has the tensors that it does not hold itself.
typedef struct plait_parse_options {
  size_t size;
  // The contents of the safetensors file that a .pb or .pbtxt names. They are copied.
  const void* weights;
  size_t weights_bytes;
  // Failing that, and for ONNX's external data, the folder of the files. With none, none is read.
  const char* folder;
} plait_parse_options;

// From a .pb, .pbtxt or .onnx file. It and its weights' files are mapped: while the program or any
// session of it lives, they may be removed or renamed over, but must not be rewritten in place.
plait_error* plait_program_load(const char* path, plait_program** program);
// From the contents of one.
plait_error* plait_program_parse(plait_format format, const void* data, size_t bytes,
                                 const plait_parse_options* options, plait_program** program);
void plait_program_free(plait_program* program);

// ---- Custom ops

typedef int32_t plait_attribute_kind;
enum {
  PLAIT_ATTRIBUTE_INTS = 1,     // `int64_t`
  PLAIT_ATTRIBUTE_FLOATS = 2,   // `float`
  PLAIT_ATTRIBUTE_STRINGS = 3,  // `const char*`
  PLAIT_ATTRIBUTE_TENSORS = 4   // `const plait_tensor*`
};

// An attribute of an op, as an array. A single value is an array of one. All the uses of one
// custom op in a program must give an attribute the same kind of value.
typedef struct plait_attribute {
  const char* name;
  plait_attribute_kind kind;
  const void* values;
  size_t count;
} plait_attribute;

// All of it lasts only for the call. The tensors are dense and on the host.
typedef struct plait_op_call {
  size_t size;
  const plait_tensor* const* inputs;  // Only to be read.
  size_t input_count;
  // For a shape rule, NULLs to replace with placeholders, which Plait frees.
  plait_tensor** outputs;
  size_t output_count;
  const plait_attribute* attributes;
  size_t attribute_count;
} plait_op_call;

// It must not call the session. An error, which Plait frees, fails the run and names the op.
typedef plait_error* (*plait_op_callback)(void* user, const plait_op_call* call);

typedef struct plait_custom_op {
  size_t size;
  // What programs call it, such as "com.example.Lookup".
  const char* type;
  // How many operands every use has.
  int32_t input_count;
  int32_t output_count;
  // Gives the types of the outputs when a plan is made. Its inputs are placeholders.
  plait_op_callback shape;
  // Writes every element of the outputs. It runs on the host, whatever the session's device.
  plait_op_callback kernel;
  // Optional, and pure. Its inputs are the op's inputs, then its outputs, then the gradient of each
  // output. Its outputs, which start as zeros, are the gradient of each input.
  plait_op_callback gradient;
  // Passed to those three, until the session has been freed.
  void* user;
  // Names, of the caller's choosing, for whatever else it reads and writes: a table, a file. In a
  // run, two ops that share a name keep the program's order unless both only read it, and each
  // runs exactly once. A run that fails does not undo what they did.
  //
  // With none it is pure, and may be computed ahead of time, merged with its twin, or dropped.
  const char* const* reads;
  size_t read_count;
  const char* const* writes;
  size_t write_count;
} plait_custom_op;

// ---- Ranks

// The processes that a launcher such as `mpiexec` started together. docs/distributed.md says which
// calls all of them must make.
typedef struct plait_ranks plait_ranks;

// Loads MPI, and initialises it unless the caller has, with MPI_THREAD_SERIALIZED or above. With no
// launcher this is the only rank. A rank waits for the others for `timeout_seconds`. With 0 that
// stays as it was, which is 300 at first.
plait_error* plait_ranks_join(double timeout_seconds, plait_ranks** ranks);
// Sessions keep what they need of it.
void plait_ranks_free(plait_ranks* ranks);

// NULL stands for a process by itself.
int32_t plait_ranks_rank(const plait_ranks* ranks);
int32_t plait_ranks_size(const plait_ranks* ranks);
int32_t plait_ranks_local_rank(const plait_ranks* ranks);

// Replaces each of `values` with its sum over the ranks.
plait_error* plait_ranks_sum(plait_ranks* ranks, double* values, size_t count);

// ---- Allocators

typedef struct plait_allocator plait_allocator;

// Returns what `plait_buffer.data` would hold, or NULL if the memory is not to be had.
typedef void* (*plait_allocate_callback)(void* user, size_t bytes, size_t alignment);
typedef void (*plait_deallocate_callback)(void* user, void* data, size_t bytes);

// `release`, if not NULL, is called exactly once: before this returns if it fails, and otherwise
// when the handle, the sessions that were given it and the last of its blocks have been freed.
plait_error* plait_allocator_create(plait_allocate_callback allocate,
                                    plait_deallocate_callback deallocate,
                                    plait_release_callback release, void* user,
                                    plait_allocator** allocator);
void plait_allocator_free(plait_allocator* allocator);

// ---- Sessions

// A program and its state.
typedef struct plait_session plait_session;

typedef int32_t plait_kernels;
enum { PLAIT_KERNELS_TUNED = 0, PLAIT_KERNELS_PORTABLE = 1, PLAIT_KERNELS_REFERENCE = 2 };

typedef int32_t plait_log_level;
enum { PLAIT_LOG_DEBUG = -1, PLAIT_LOG_INFO = 0, PLAIT_LOG_WARNING = 1, PLAIT_LOG_ERROR = 2 };

// It must not call the session.
typedef void (*plait_log_callback)(void* user, plait_log_level level, const char* message);

typedef struct plait_session_options {
  size_t size;
  // "cpu", the default, "cuda[:N]" or "opencl[:N]". A list such as "cuda:0,cuda:1" shares each step
  // between those, or gives one to each of the `ranks` of this machine.
  const char* device;
  // By default, every processor that the affinity mask and the cgroup quota allow.
  int32_t threads;
  // The most streams on each device other than the host.
  int32_t streams;
  plait_kernels kernels;
  // Lets CUDA round the operands of float32 products to 10 bits.
  int32_t allow_tf32;
  // Of the generator that random ops draw from.
  uint64_t seed;
  // How many sets of input shapes each function keeps a plan for. By default 32, and up to 256
  // while they take under about 32 MiB together.
  int32_t max_cached_plans;
  // How many asynchronous runs that are not steps go at once; by default 2.
  int32_t max_async_readers;
  // The most bytes in each of `plait_session_memory`'s accounts. A run that would pass it, even
  // once idle arenas have been given back, fails with PLAIT_RESOURCE_EXHAUSTED.
  size_t memory_cap;
  // For the host, for `device` if that is not the host, and for its pinned host memory.
  const plait_allocator* host_allocator;
  const plait_allocator* device_allocator;
  const plait_allocator* pinned_allocator;
  // Gets each message of `log_level` or above, until the session has been freed.
  plait_log_level log_level;
  plait_log_callback log;
  void* log_user;
  const plait_custom_op* const* custom_ops;
  size_t custom_op_count;

  // Shares each step with the sessions that the other ranks make of the same program.
  plait_ranks* ranks;
  // Unless it is 0, each device or rank keeps only its part of the optimizers' state.
  int32_t shard_optimizer;
  // Some inputs, and for each the axis that its samples lie along, or -1 if it has none.
  const char* const* sample_inputs;
  const int32_t* sample_axes;
  size_t sample_axis_count;
} plait_session_options;

plait_error* plait_session_create(const plait_program* program,
                                  const plait_session_options* options, plait_session** session);

// Cancels the asynchronous runs, and waits for them, their callbacks and the runs that other
// threads are in. No other thread may begin a call meanwhile. A run's callback may call this.
void plait_session_free(plait_session* session);

// The named entries, in declared order. Past the end the name is NULL.
size_t plait_session_entry_count(const plait_session* session);
const char* plait_session_entry_name(const plait_session* session, size_t index);

// The `CUcontext` or `cl_context` in which to make buffers and streams. NULL on the host.
void* plait_session_native_context(const plait_session* session);

// One kind of memory of one device: state, packed weights, arenas, and results not yet freed.
typedef struct plait_memory {
  char device[28];
  int32_t pinned;  // Whether it is host memory for copies to and from `device`.
  size_t in_use;
  size_t peak;
} plait_memory;

// Writes up to `capacity` accounts: the host's, then two for each other device in use. `count`, if
// not NULL, gets how many there are.
plait_error* plait_session_memory(const plait_session* session, plait_memory* accounts,
                                  size_t capacity, size_t* count);

// Gives back what no run is using and, unless `plans` is 0, the plans and their packed weights.
// Runs may be under way, and later ones make again what they need.
plait_error* plait_session_release_memory(plait_session* session, int32_t plans);

// Sets `agree` to whether all devices or ranks hold the same bits.
plait_error* plait_session_replicas_agree(const plait_session* session, int32_t* agree);

// ---- State

// Its pointers last as long as the session.
typedef struct plait_variable {
  const char* name;
  plait_type type;
} plait_variable;

// The state variables, in declared order.
size_t plait_state_count(const plait_session* session);
plait_error* plait_state_variable(const plait_session* session, size_t index,
                                  plait_variable* variable);

// 0 at first, and 1 more after each step, `plait_state_set` and `plait_state_load`.
uint64_t plait_state_version(const plait_session* session);

// Copies of one variable, or of all, from between two steps. `version` may be NULL.
plait_error* plait_state_get(const plait_session* session, const char* name, plait_tensor** value);
plait_error* plait_state_snapshot(const plait_session* session, plait_tensor** values, size_t count,
                                  uint64_t* version);

// Copies host tensors into variables between two steps, all or none. Runs may be under way.
plait_error* plait_state_set(plait_session* session, const char* const* names,
                             plait_tensor* const* values, size_t count);

// Pairs of UTF-8 texts that were kept in a checkpoint, sorted by key.
typedef struct plait_metadata plait_metadata;

// Writes a checkpoint, with `count` pairs of metadata. Whatever happens, `path` is the old file or
// the new one, whole. A symbolic link is followed, and the old file's permissions are kept.
plait_error* plait_state_save(const plait_session* session, const char* path,
                              const char* const* keys, const char* const* values, size_t count);
// Refuses one that is damaged, with PLAIT_DATA_LOSS, or whose variables differ from the program's
// in name or type. Nothing else ties a checkpoint to a program. `metadata` may be NULL.
plait_error* plait_state_load(plait_session* session, const char* path, plait_metadata** metadata);

void plait_metadata_free(plait_metadata* metadata);
size_t plait_metadata_count(const plait_metadata* metadata);
// NULL past the end.
const char* plait_metadata_key(const plait_metadata* metadata, size_t index);
const char* plait_metadata_value(const plait_metadata* metadata, size_t index);

// ---- Functions

// One entry with one list of results. The session owns it.
typedef struct plait_function plait_function;

// `entry` is NULL for the program's first block. The results are the last values of the variables
// in `fetch`, or the entry's outputs if there are none.
plait_error* plait_session_function(plait_session* session, const char* entry,
                                    const char* const* fetch, size_t fetch_count,
                                    plait_function** function);

size_t plait_function_input_count(const plait_function* function);
plait_error* plait_function_input(const plait_function* function, size_t index,
                                  plait_variable* variable);
// Whether the input is a sequence of tensors of that type, whether it is a sparse tensor of that
// type, and whether it may be absent.
int32_t plait_function_input_is_sequence(const plait_function* function, size_t index);
int32_t plait_function_input_is_sparse(const plait_function* function, size_t index);
int32_t plait_function_input_is_optional(const plait_function* function, size_t index);
// Past the end the name is NULL. The types depend on the inputs: `plait_function_warm` gives them.
size_t plait_function_output_count(const plait_function* function);
const char* plait_function_output_name(const plait_function* function, size_t index);
// Whether a run is a step: it assigns to state, or draws random numbers.
int32_t plait_function_is_step(const plait_function* function);

// ---- Runs

// Cancels the runs that were given it, and any that are given it later.
typedef struct plait_canceller plait_canceller;

plait_error* plait_canceller_create(plait_canceller** canceller);
void plait_canceller_cancel(plait_canceller* canceller);
// Cancels nothing. Runs that were given it may still be going.
void plait_canceller_free(plait_canceller* canceller);

typedef struct plait_run_options {
  size_t size;
  // The run's deadline is this long after the call; 0 is for none. A run notices that, or a cancel,
  // while it waits and between kernels, until it commits. From then on it succeeds. Making a plan
  // is not interrupted, and nor is waiting while another thread makes one.
  uint64_t timeout_ns;
  const plait_canceller* canceller;
  // The caller's own memory for the results: none, or for each output a tensor or NULL. A tensor is
  // dense, has the result's type and overlaps no other. After a failure its elements are arbitrary.
  plait_tensor* const* outputs;
  size_t output_count;
  // A `CUstream` or `cl_command_queue`. The run touches no input or output until the work that this
  // holds now has finished, and leaves no work on any device when it ends.
  void* stream;
} plait_run_options;

// Takes the inputs in declared order, and only reads them. `results`, an array that no other
// argument uses, get a new handle for each output; a `result_count` of 0 drops them.
//
// A run that fails or is cancelled leaves all state as it was. Steps go one at a time. Other runs
// go alongside them and each other, and see the state from before a step or after it.
//
// Only if a device fails, or a thread cannot be started, during the commit itself is the state
// lost. Calls that need it then fail, until `plait_state_load` has replaced it.
plait_error* plait_function_run(plait_function* function, plait_tensor* const* inputs,
                                size_t input_count, const plait_run_options* options,
                                plait_tensor** results, size_t result_count);

// Does ahead of time what the first such run would, but runs no op. The inputs may be placeholders,
// unless a shape depends on their elements. The results are placeholders.
plait_error* plait_function_warm(plait_function* function, plait_tensor* const* inputs,
                                 size_t input_count, const plait_run_options* options,
                                 plait_tensor** results, size_t result_count);

// An asynchronous run. It holds the results, and may outlive the session.
typedef struct plait_run plait_run;

// Gets an error or else the results, which it only borrows; `plait_tensor_share` keeps one. It may
// start other runs, but not wait for one. If the run is a step that had its turn, the next
// asynchronous step does not start until this returns. Synchronous steps do not wait for it, and
// nor do the callbacks of runs that are cancelled or late while queued.
typedef void (*plait_done_callback)(void* user, const plait_error* error,
                                    const plait_tensor* const* results, size_t result_count);

// Queues a run, which holds its tensors, so their handles may be freed at once. Steps run in the
// order of these calls. The queue has no bound, so it is for the caller to limit it.
//
// Unless this call fails, `done` is called exactly once: on another thread, perhaps before this
// returns, but after `*run` is set. `done` and `run` may be NULL.
plait_error* plait_function_start(plait_function* function, plait_tensor* const* inputs,
                                  size_t input_count, const plait_run_options* options,
                                  plait_done_callback done, void* user, plait_run** run);

void plait_run_cancel(plait_run* run);
// Whether it has ended and its callback has returned. Never blocks.
int32_t plait_run_is_done(const plait_run* run);
// Blocks until then, and gives what `plait_function_run` would have. It may be called again.
// Handing the results over can fail by itself; with no room for any, an error is the run's own.
plait_error* plait_run_wait(const plait_run* run, plait_tensor** results, size_t result_count);
// Neither cancels the run nor waits for it.
void plait_run_free(plait_run* run);

// NOLINTEND(modernize-use-using)
#pragma GCC visibility pop
#ifdef __cplusplus
}  // extern "C"
#endif

#endif  // PLAIT_PLAIT_H_
