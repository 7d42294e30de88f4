# The shared library, and what `cmake --install` and CPack deliver.
include(budget-test.cmake)

if(THIMBLE_BUILD_SHARED)
  set(exports ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
  add_library(thimble_shared SHARED ${exports})
  add_library(thimble::shared ALIAS thimble_shared)
  target_include_directories(thimble_shared
                             INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/runtime/include>)
  target_link_libraries(thimble_shared PRIVATE $<LINK_LIBRARY:WHOLE_ARCHIVE,thimble>)
  target_link_options(thimble_shared PRIVATE LINKER:--version-script=${exports}
                      LINKER:--gc-sections,--no-undefined,--as-needed)
  # SOVERSION rises with each release that a program must be recompiled for: one that changes a
  # struct's size or a constant's value. The project's major version follows the source interface.
  set_target_properties(
    thimble_shared
    PROPERTIES OUTPUT_NAME thimble EXPORT_NAME shared LINKER_LANGUAGE CXX LINK_DEPENDS ${exports}
               SOVERSION 2)
endif()

if(NOT THIMBLE_INSTALL)
  return()
endif()

include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

# ---- Libraries ----

foreach(target thimble thimble_shared)
  if(TARGET ${target})
    install(TARGETS ${target} EXPORT thimble INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
  endif()
endforeach()
install(DIRECTORY ${PROJECT_SOURCE_DIR}/runtime/include/ TYPE INCLUDE)
if(THIMBLE_BARE_METAL)
  install(DIRECTORY ${PROJECT_SOURCE_DIR}/platform/include/ TYPE INCLUDE)
endif()

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/thimble)
configure_file(thimble-config.cmake.in thimble-config.cmake @ONLY)
write_basic_package_version_file(thimble-config-version.cmake COMPATIBILITY SameMajorVersion)
install(EXPORT thimble FILE targets.cmake NAMESPACE thimble:: DESTINATION ${package_dir})
install(FILES budget-test.cmake ${CMAKE_CURRENT_BINARY_DIR}/thimble-config.cmake
              ${CMAKE_CURRENT_BINARY_DIR}/thimble-config-version.cmake DESTINATION ${package_dir})

# Relative, because `cmake --install --prefix` comes after this is written.
file(RELATIVE_PATH headers_from_pc_file ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig
     ${CMAKE_INSTALL_FULL_INCLUDEDIR})
if(THIMBLE_BUILD_SHARED)
  set(private_libraries "-llz4 -pthread")
elseif(NOT THIMBLE_BARE_METAL)
  set(public_libraries "-llz4 -pthread")
endif()
configure_file(thimble.pc.in thimble.pc @ONLY)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/thimble.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

install(FILES ${PROJECT_SOURCE_DIR}/docs/reference/licenses.md TYPE DOC)

# The notices of what is compiled in, where Debian keeps them.
set(contained libflatbuffers-dev liblz4-dev libxxhash-dev)
if(THIMBLE_BUILD_TOOLS)
  file(GLOB boost RELATIVE /usr/share/doc /usr/share/doc/libboost[0-9]*[0-9]-dev)
  list(APPEND contained ${boost} libcli11-dev libeigen3-dev libfmt-dev libicu-dev
       libjpeg62-turbo-dev libjpeg-turbo8-dev libpng-dev libprotozero-dev libwebp-dev
       nlohmann-json3-dev zlib1g-dev)
endif()
foreach(package ${contained})
  install(FILES /usr/share/doc/${package}/copyright RENAME ${package} OPTIONAL
          DESTINATION ${CMAKE_INSTALL_DOCDIR}/notices)
endforeach()

if(NOT THIMBLE_BUILD_TOOLS)
  return()
endif()

# ---- The command ----

set_target_properties(thimble_cli PROPERTIES EXPORT_NAME command)
install(TARGETS thimble_cli EXPORT thimble)
set(programs thimble_cli)
foreach(program thimble-convert thimble-serve)
  if(TARGET ${program})
    install(TARGETS ${program}) # The command looks for it beside itself.
    list(APPEND programs ${program})
  endif()
endforeach()
install(FILES completion.bash RENAME thimble
        DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions)

# The page is made by running the command.
if(NOT CMAKE_CROSSCOMPILING)
  add_custom_command(
    OUTPUT thimble.1
    COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/manual.sh $<TARGET_FILE:thimble_cli> thimble.1
    DEPENDS manual.sh ${programs}
    COMMENT "Writing the manual page"
    VERBATIM)
  add_custom_target(thimble_manual ALL DEPENDS thimble.1)
  install(FILES ${CMAKE_CURRENT_BINARY_DIR}/thimble.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
endif()

# ---- The Python package ----

# Only an install that names this component gets it, as the wheel's build does.
if(THIMBLE_BUILD_PYTHON)
  set(for_python COMPONENT python EXCLUDE_FROM_ALL)
  install(DIRECTORY ${PROJECT_SOURCE_DIR}/tools/python/thimble DESTINATION . ${for_python}
          PATTERN __pycache__ EXCLUDE)
  install(FILES ${PROJECT_SOURCE_DIR}/tools/python/_thimble_commands.py DESTINATION . ${for_python})
  install(TARGETS thimble_python DESTINATION thimble ${for_python})
  install(TARGETS ${programs} DESTINATION thimble/bin ${for_python})
  install(FILES ${PROJECT_SOURCE_DIR}/docs/reference/licenses.md DESTINATION thimble/notices
          ${for_python})
  file(GLOB nanobind_notice ${nanobind_DIR}/../../nanobind-*.dist-info/licenses/LICENSE)
  install(FILES ${nanobind_notice} RENAME nanobind DESTINATION thimble/notices ${for_python})
  foreach(package ${contained})
    install(FILES /usr/share/doc/${package}/copyright RENAME ${package} OPTIONAL
            DESTINATION thimble/notices ${for_python})
  endforeach()
endif()

# ---- The .deb ----

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_CROSSCOMPILING)
  set(CPACK_GENERATOR DEB)
  set(CPACK_PACKAGE_CONTACT "Thimble's maintainers" CACHE STRING "The .deb's Maintainer field")
  set(CPACK_PACKAGE_DESCRIPTION
      "The thimble command with its converter and server, and the library with its headers.")
  set(CPACK_STRIP_FILES ON)
  set(CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS
      OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
  set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
  set(CPACK_DEBIAN_PACKAGE_SECTION science)
  set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
  set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
  set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS_POLICY ">=")
  # For downloads, for line editing, and for linking the static library.
  set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "ca-certificates, libedit2, liblz4-dev")
  set(CPACK_DEBIAN_PACKAGE_SUGGESTS "bash-completion, ffmpeg")
  include(CPack)
endif()
