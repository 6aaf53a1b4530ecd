cmake_minimum_required(VERSION 3.22)
project(pipevet VERSION 0.2.0 LANGUAGES CXX)

option(PIPEVET_TESTS "Build the tests and the benchmark's helpers" OFF)
option(PIPEVET_STRICT "Treat warnings as errors" OFF)
option(PIPEVET_PYTHON "Build the Python package; it needs nanobind" OFF)
option(PIPEVET_BACKENDS "Build the mpi and nccl back ends where their libraries are installed" ON)
option(PIPEVET_PORTABLE "Link to no shared library but glibc's, as tools/wheel does" OFF)
set(PIPEVET_SANITIZE "" CACHE STRING "Sanitizers, as -fsanitize takes them")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_INSTALL_RPATH $ORIGIN)
set(CMAKE_INSTALL_RPATH_USE_LINK_PATH ON)

include(tools/cmake/dependencies.cmake)
include(tools/cmake/embed.cmake)
include(tools/cmake/unity.cmake)

set(warnings -Wall -Wextra -Wpedantic -Wshadow -Wconversion $<$<BOOL:${PIPEVET_STRICT}>:-Werror>)
# g++ 12 raises these two inside std::string and std::vector, where they are false (GCC bug 105329).
list(APPEND warnings $<$<CXX_COMPILER_ID:GNU>:-Wno-restrict> $<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized>)
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:${warnings}>")
if(PIPEVET_SANITIZE)
  add_compile_options(-fsanitize=${PIPEVET_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_compile_definitions(_GLIBCXX_ASSERTIONS)
  add_link_options(-fsanitize=${PIPEVET_SANITIZE})
endif()

if(PIPEVET_PORTABLE)
  # What is linked in stays private, so it cannot clash with the copies that PyTorch loads.
  add_link_options("$<HOST_LINK:-static-libstdc++;LINKER:--exclude-libs,ALL>")
  # As with the systems' linkers, LD_LIBRARY_PATH then comes before the program's own folder.
  add_link_options(LINKER:--enable-new-dtags)
endif()

file(GLOB_RECURSE library_sources CONFIGURE_DEPENDS schedules/*.cpp sim/*.cpp exec/*.cpp traces/*.cpp)
list(FILTER library_sources EXCLUDE REGEX "/exec/(mpi|nccl)/[^/]*$")
add_library(pipevet_library STATIC ${library_sources})
pipevet_unite_by_folder(pipevet_library)
file(GLOB gpu_files CONFIGURE_DEPENDS sim/cost/gpus/*.json)
pipevet_embed(pipevet_library gpus ${gpu_files})
pipevet_embed(pipevet_library megatron_arguments ${PROJECT_SOURCE_DIR}/schedules/job/megatron/arguments.txt)
pipevet_embed(pipevet_library megatron_flag_releases ${PROJECT_SOURCE_DIR}/schedules/job/megatron/flag_releases.txt)
file(GLOB viewer_files CONFIGURE_DEPENDS traces/viewer/*.css traces/viewer/*.html traces/viewer/*.js)
pipevet_embed(pipevet_library viewer ${viewer_files})
target_include_directories(pipevet_library PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(pipevet_library
  PUBLIC fmt::fmt Threads::Threads
  PRIVATE Boost::headers Eigen3::Eigen ${CMAKE_DL_LIBS} nlohmann_json::nlohmann_json simdjson::simdjson
          tomlplusplus::tomlplusplus yaml-cpp::yaml-cpp ZLIB::ZLIB)

# The commands, their reports and their flags: all of the program but its `main`. The libraries share them.
file(GLOB command_sources CONFIGURE_DEPENDS tools/api/*.cpp tools/cli/*.cpp tools/report/*.cpp)
list(FILTER command_sources EXCLUDE REGEX "/main.cpp$")
add_library(pipevet_commands STATIC ${command_sources})
pipevet_unite_by_folder(pipevet_commands)
target_link_libraries(pipevet_commands PUBLIC pipevet_library nlohmann_json::nlohmann_json PRIVATE CLI11::CLI11)
target_compile_definitions(pipevet_commands PUBLIC PIPEVET_VERSION="${PROJECT_VERSION}")
# Hidden symbols keep position-independent code as fast as any.
set_target_properties(pipevet_library pipevet_commands PROPERTIES POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden)

add_executable(pipevet tools/cli/main.cpp)
target_link_libraries(pipevet PRIVATE pipevet_commands)

if(PIPEVET_BACKENDS)
  include(tools/cmake/backends.cmake)
endif()

include(tools/cmake/install.cmake)

if(PIPEVET_PYTHON)
  include(tools/cmake/python.cmake)
endif()

if(PIPEVET_TESTS)
  enable_testing()
  add_library(fuzz_targets STATIC tools/fuzz/targets.cpp)
  target_link_libraries(fuzz_targets PUBLIC pipevet_library)
  add_subdirectory(tests)
  add_executable(fuzzer EXCLUDE_FROM_ALL tools/fuzz/main.cpp)
  target_link_libraries(fuzzer PRIVATE fuzz_targets -fsanitize=fuzzer)
  add_executable(time_reading EXCLUDE_FROM_ALL tools/benchmark/time_reading.cpp)
  target_link_libraries(time_reading PRIVATE pipevet_library nlohmann_json::nlohmann_json)
endif()
