// Serves a training program over HTTP until SIGINT or SIGTERM, then writes a last checkpoint.

#include <signal.h>
#include <sys/file.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <exception>
#include <filesystem>
#include <iostream>
#include <memory>
#include <stdexcept>
#include <string>
#include <system_error>
#include <thread>

#include "learner.h"
#include "options.h"
#include "server.h"

namespace service {
namespace {

using File = std::unique_ptr<FILE, int (*)(FILE*)>;

// The file that `path` leads to, which need not exist yet. Its lock and its forerunner go beside
// it.
std::string FollowLinks(std::filesystem::path path) {
  // `status` throws for a loop.
  while (std::filesystem::is_symlink(path) && status_known(std::filesystem::status(path))) {
    path = path.parent_path() / std::filesystem::read_symlink(path);
  }
  return path;
}

// Two services with one checkpoint would each overwrite the other's progress. The lock lasts while
// the file is open, so a kill releases it.
File LockCheckpoint(const std::string& checkpoint) {
  const std::string path = checkpoint + ".lock";
  File file(std::fopen(path.c_str(), "a"), std::fclose);
  if (file == nullptr) throw std::system_error(errno, std::generic_category(), path);
  if (flock(fileno(file.get()), LOCK_EX | LOCK_NB) == 0) return file;
  throw std::runtime_error(checkpoint + " is in use by another process");
}

void Serve(Options options) {
  // Blocked before any thread starts, so that only `sigwait` takes them.
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGINT);
  sigaddset(&signals, SIGTERM);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);

  options.checkpoint = FollowLinks(options.checkpoint);
  const File lock = LockCheckpoint(options.checkpoint);
  Learner learner(options);
  Server server(learner, options);
  std::cout << "listening on http://" << options.host << ":" << server.port() << std::endl;

  bool failed = false;
  std::thread serving([&] {
    failed = !server.Run();
    if (failed) kill(getpid(), SIGTERM);
  });
  int signal = 0;
  sigwait(&signals, &signal);
  server.Stop();
  serving.join();
  learner.Checkpoint();
  if (failed) throw std::runtime_error("the listening socket failed");
}

}  // namespace
}  // namespace service

int main(int argc, char** argv) {
  try {
    service::Serve(service::ParseOptions(argc, argv));
    return 0;
  } catch (const std::exception& error) {
    std::cerr << "training_service: " << error.what() << "\n";
    return 1;
  }
}
