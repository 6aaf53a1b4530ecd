# The system's package comes first. A pinned release is fetched only where there is none.
include(FetchContent)

macro(require package version repository tag)
  find_package(${package} ${version} CONFIG QUIET)
  if(NOT ${package}_FOUND)
    message(STATUS "${package} is not installed; fetching ${tag}")
    FetchContent_Declare(${package} GIT_REPOSITORY https://github.com/${repository}.git GIT_TAG ${tag} GIT_SHALLOW ON)
    FetchContent_MakeAvailable(${package})
  endif()
endmacro()

find_package(Threads REQUIRED)
find_package(ZLIB REQUIRED)
find_package(Boost 1.74 CONFIG REQUIRED)
find_package(Eigen3 3.4 CONFIG REQUIRED)
require(fmt 8 fmtlib/fmt 10.2.1)
require(nlohmann_json 3.10 nlohmann/json v3.11.3)
require(CLI11 2.1 CLIUtils/CLI11 v2.4.2)
# simdjson's package accepts only a request for its exact minor version, so none is made.
require(simdjson "" simdjson/simdjson v3.10.1)
if(PIPEVET_TESTS)
  require(doctest 2.4 doctest/doctest v2.4.11)
endif()
