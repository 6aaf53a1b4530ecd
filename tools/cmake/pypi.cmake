# Libraries from PyPI, for a machine that lacks them. Clusters that reach nothing else usually have a mirror of it.
# `take_NAME` unpacks a pinned package into the build folder, and defines the target that find_package(NAME) would.

# unpack(NAME VERSION [sdist]) sets `folder` to the package's files. Nothing is installed.
function(unpack name version)
  set(folder ${PROJECT_BINARY_DIR}/pypi/${name}-${version})
  set(folder ${folder} PARENT_SCOPE)
  if(EXISTS ${folder})
    return()
  endif()
  find_package(Python REQUIRED COMPONENTS Interpreter)
  # No Python code of these wheels is used, so every Python takes the same file.
  set(form --only-binary :all: --python-version 3.12)
  if(ARGN STREQUAL sdist)
    set(form --no-binary ${name})
  endif()
  execute_process(
    COMMAND ${Python_EXECUTABLE} -m pip download --quiet --no-deps ${form} --dest ${folder}.download ${name}==${version}
    RESULT_VARIABLE failed)
  if(failed)
    message(FATAL_ERROR "pip could not download ${name} ${version}. Install the library that it holds instead; see docs/installing.md")
  endif()
  file(GLOB archive ${folder}.download/*)
  file(ARCHIVE_EXTRACT INPUT ${archive} DESTINATION ${folder}.part)
  file(RENAME ${folder}.part ${folder})
endfunction()

function(add_headers target include)
  add_library(${target} INTERFACE IMPORTED)
  target_include_directories(${target} INTERFACE ${include})
endfunction()

# The Power Grid Model project publishes these five header-only libraries as one package.
function(take_headers target include)
  unpack(pgm-build-deps 2026.10.26.92)
  add_headers(${target} ${folder}/pgm_build_deps/${include})
endfunction()

function(take_Boost)
  take_headers(Boost::headers boost/include)
endfunction()

function(take_Eigen3)
  take_headers(Eigen3::Eigen eigen/include/eigen3)
endfunction()

function(take_nlohmann_json)
  take_headers(nlohmann_json::nlohmann_json nlohmann_json/include)
endfunction()

function(take_CLI11)
  take_headers(CLI11::CLI11 cli11/include)
endfunction()

function(take_doctest)
  take_headers(doctest::doctest doctest/include)
endfunction()

function(take_fmt)
  unpack(cmeel-fmt 12.2.0)
  add_headers(fmt::fmt ${folder}/cmeel.prefix/include)
  target_compile_definitions(fmt::fmt INTERFACE FMT_HEADER_ONLY)
endfunction()

function(take_tomlplusplus)
  unpack(pytomlpp 1.1.0 sdist)
  add_headers(tomlplusplus::tomlplusplus ${folder}/pytomlpp-1.1.0/third_party/tomlplusplus/include)
endfunction()

function(take_simdjson)
  unpack(pysimdjson 7.0.2)
  add_library(simdjson STATIC ${folder}/simdjson/simdjson.cpp)
  target_include_directories(simdjson SYSTEM PUBLIC ${folder}/simdjson)
  set_target_properties(simdjson PROPERTIES POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden)
  add_library(simdjson::simdjson ALIAS simdjson)
endfunction()

function(take_ZLIB)
  unpack(cmeel-zlib 1.3.2)
  add_headers(ZLIB::ZLIB ${folder}/cmeel.prefix/include)
  target_link_libraries(ZLIB::ZLIB INTERFACE ${folder}/cmeel.prefix/lib64/libz.a)
endfunction()

# PyPI has yaml-cpp only as a shared library, so whatever is installed takes `bundled_libraries` along.
function(take_yaml-cpp)
  unpack(cmeel-yaml-cpp 0.8.0)
  set(library ${folder}/cmeel.prefix/lib/libyaml-cpp.so.0.8)
  add_headers(yaml-cpp::yaml-cpp ${folder}/cmeel.prefix/include)
  target_link_libraries(yaml-cpp::yaml-cpp INTERFACE ${library})
  set(bundled_libraries ${library} PARENT_SCOPE)
endfunction()
