# The library that is installed has one header, and keeps everything else to itself.

# In a wheel, everything is inside the Python package.
if(SKBUILD)
  set(CMAKE_INSTALL_LIBDIR pipevet/lib)
  set(CMAKE_INSTALL_INCLUDEDIR pipevet/include)
endif()
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)
set(home ${CMAKE_INSTALL_LIBEXECDIR}/pipevet)

file(GLOB api_sources CONFIGURE_DEPENDS tools/library/*.cpp)
add_library(pipevet_api SHARED ${api_sources})
pipevet_unite_by_folder(pipevet_api)
target_link_libraries(pipevet_api PRIVATE pipevet_commands)
target_include_directories(pipevet_api INTERFACE $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_compile_features(pipevet_api INTERFACE cxx_std_17)
set_target_properties(pipevet_api PROPERTIES OUTPUT_NAME pipevet EXPORT_NAME pipevet CXX_VISIBILITY_PRESET hidden)
if(SKBUILD)
  # A wheel cannot hold the links of a versioned library.
  set_target_properties(pipevet_api PROPERTIES INSTALL_RPATH $ORIGIN/../bin)
else()
  file(RELATIVE_PATH way /${CMAKE_INSTALL_LIBDIR} /${home})
  set_target_properties(pipevet_api PROPERTIES INSTALL_RPATH $ORIGIN/${way}
    VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
endif()

set(package ${CMAKE_INSTALL_LIBDIR}/cmake/pipevet)
install(TARGETS pipevet_api EXPORT pipevet COMPONENT library)
install(FILES tools/api/pipevet.h TYPE INCLUDE COMPONENT library)
install(EXPORT pipevet NAMESPACE pipevet:: FILE pipevet-config.cmake DESTINATION ${package} COMPONENT library)
write_basic_package_version_file(pipevet-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/pipevet-config-version.cmake DESTINATION ${package} COMPONENT library)
install(DIRECTORY examples docs/schemas DESTINATION ${CMAKE_INSTALL_DATADIR}/pipevet PATTERN __pycache__ EXCLUDE)

# The program looks for its back ends beside itself, so bin/ has only a link to it.
install(TARGETS pipevet ${backend_modules} DESTINATION ${home})
install(FILES ${backend_files} ${bundled_libraries} DESTINATION ${home})
file(RELATIVE_PATH way /${CMAKE_INSTALL_BINDIR} /${home}/pipevet)
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/link)
file(CREATE_LINK ${way} ${PROJECT_BINARY_DIR}/link/pipevet SYMBOLIC)
install(DIRECTORY ${PROJECT_BINARY_DIR}/link/ TYPE BIN)
