cmake_minimum_required(VERSION 3.20)
project(training_service LANGUAGES CXX)

find_package(Plait REQUIRED)
find_package(nlohmann_json 3.11 REQUIRED)
find_package(Threads REQUIRED)
# Just the header: the library's own CMake target brings in TLS and compression.
find_path(HTTPLIB_INCLUDE_DIR httplib.h REQUIRED)

add_executable(training_service json_tensor.cc learner.cc main.cc options.cc server.cc)
target_compile_features(training_service PRIVATE cxx_std_20)
target_include_directories(training_service SYSTEM PRIVATE ${HTTPLIB_INCLUDE_DIR})
target_link_libraries(training_service
  PRIVATE Plait::plait nlohmann_json::nlohmann_json Threads::Threads)
