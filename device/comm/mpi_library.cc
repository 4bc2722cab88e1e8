#include "device/comm/mpi_library.h"

#include <dlfcn.h>
#include <unistd.h>

#include <filesystem>
#include <string>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "device/environment.h"
#include "device/error.h"
#include "device/shared_library.h"

namespace plait {
namespace {

constexpr char kOpenMpiSize[] = "OMPI_COMM_WORLD_SIZE";
constexpr char kMpichSize[] = "PMI_SIZE";

// The system's loader is asked first, since it prefers a copy that the process has already. Then
// come the `lib` beside the launcher, and that beside each folder of the path.
std::vector<std::string> MpiCandidates() {
  if (const std::string_view named = Setting("PLAIT_MPI_LIBRARY"); !named.empty()) {
    return {std::string(named)};
  }
  std::vector<std::string> names;
  if (Setting(kOpenMpiSize).empty()) names = {"libmpi.so.12", "libmpich.so.12"};
  if (Setting(kMpichSize).empty() || names.empty()) names.emplace_back("libmpi.so.40");

  std::vector<std::string> bins = ProgramFolders();
  std::error_code unknown;
  const std::filesystem::path launcher =
      std::filesystem::read_symlink(absl::StrCat("/proc/", getppid(), "/exe"), unknown);
  if (!unknown) bins.insert(bins.begin(), launcher.parent_path());
  std::vector<std::string> candidates = names;
  for (const std::string& bin : bins) {
    for (const std::string& name : names) candidates.push_back(absl::StrCat(bin, "/../lib/", name));
  }
  return candidates;
}

void SetConstants(const SharedLibrary& library, MpiLibrary& mpi) {
  if (library.Find("ompi_mpi_comm_world") == nullptr) {
    mpi.world = 0x44000000;
    mpi.sum = 0x58000003;
    mpi.errors_return = 0x54000001;
    mpi.elements = {0x4c00010d, 0x4c00083a, 0x4c00040a, 0x4c00080b};
    mpi.in_place = ~MpiLibrary::Handle{0};
    mpi.ignore_status = 1;
    return;
  }
  // A program that links Open MPI has its own copies of these, which the library then uses.
  const auto object = [&](std::string_view name) {
    const std::string symbol = absl::StrCat("ompi_mpi_", name);
    void* copy = dlsym(RTLD_DEFAULT, symbol.c_str());
    return reinterpret_cast<MpiLibrary::Handle>(copy ? copy : library.Find(symbol.c_str()));
  };
  mpi.world = object("comm_world");
  mpi.sum = object("op_sum");
  mpi.errors_return = object("errors_return");
  mpi.elements = {object("byte"), object("int64_t"), object("float"), object("double")};
  mpi.in_place = 1;
  mpi.ignore_status = 0;
}

}  // namespace

absl::StatusOr<MpiLibrary> MpiLibrary::Open() {
  ASSIGN_OR_RETURN(SharedLibrary library, SharedLibrary::Open(MpiCandidates()),
                   _ << "set PLAIT_MPI_LIBRARY to the MPI library that goes with the launcher");
  MpiLibrary mpi{};
  SetConstants(library, mpi);
  library.Bind("MPI_Initialized", mpi.initialized);
  library.Bind("MPI_Finalized", mpi.finalized);
  library.Bind("MPI_Init_thread", mpi.init_thread);
  library.Bind("MPI_Query_thread", mpi.query_thread);
  library.Bind("MPI_Finalize", mpi.finalize);
  library.Bind("MPI_Comm_dup", mpi.comm_dup);
  library.Bind("MPI_Comm_set_errhandler", mpi.comm_set_errhandler);
  library.Bind("MPI_Comm_rank", mpi.comm_rank);
  library.Bind("MPI_Comm_size", mpi.comm_size);
  library.Bind("MPI_Error_string", mpi.error_string);
  library.Bind("MPI_Test", mpi.test);
  library.Bind("MPI_Iallreduce", mpi.iallreduce);
  library.Bind("MPI_Ireduce_scatter_block", mpi.ireduce_scatter_block);
  library.Bind("MPI_Iallgather", mpi.iallgather);
  library.Bind("MPI_Ibcast", mpi.ibcast);
  RETURN_IF_ERROR(library.status());
  return mpi;
}

absl::Status MpiLibrary::Check(int code) const {
  if (code == 0) return absl::OkStatus();
  std::array<char, 1024> text = {};
  int length = 0;
  error_string(code, text.data(), &length);
  return absl::UnavailableError(absl::StrCat("MPI failed: ", text.data()));
}

int LaunchedRanks() {
  for (const char* name : {kOpenMpiSize, kMpichSize}) {
    if (int size = 0; absl::SimpleAtoi(Setting(name), &size) && size > 0) return size;
  }
  return Setting("PMIX_RANK").empty() && Setting("PMI_RANK").empty() ? 1 : 0;
}

}  // namespace plait
