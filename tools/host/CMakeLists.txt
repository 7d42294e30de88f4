# What the command, the server and the converter share. It needs neither libcurl nor OpenSSL.
find_package(CLI11 REQUIRED)
find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(Threads REQUIRED)

add_library(
  thimble_host STATIC
  console.cpp failure.cpp fmt_library.cpp interrupt.cpp json.cpp memory.cpp program.cpp size.cpp
  values.cpp
  cache/checkpoint_files.cpp cache/converter.cpp cache/entry.cpp cache/folders.cpp
  cache/hub_name.cpp cache/inventory.cpp cache/model_source.cpp
  files/input.cpp files/output_file.cpp files/output_guard.cpp files/subprocess.cpp
  files/text_decoder.cpp
  flags/command_line.cpp
  model/compiled_schema.cpp model/kernels.cpp model/model.cpp model/options.cpp
  model/picture_loader.cpp model/plan_bound.cpp model/reply_options.cpp
  pictures/exif.cpp pictures/folder.cpp pictures/jpeg.cpp pictures/picture.cpp pictures/png.cpp
  pictures/webp.cpp)
thimble_compile_in_batches(thimble_host 18)
set_source_files_properties(flags/command_line.cpp fmt_library.cpp
                            PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
target_include_directories(thimble_host PUBLIC ${PROJECT_SOURCE_DIR})
target_compile_definitions(thimble_host PUBLIC _FILE_OFFSET_BITS=64)
target_link_libraries(thimble_host PUBLIC thimble nlohmann_json::nlohmann_json Threads::Threads
                                   PRIVATE CLI11::CLI11)

# Links an archive into a program. Debian's cannot go into a module, which gets the shared library.
function(thimble_link_archive archive name)
  set(is_module $<STREQUAL:$<TARGET_PROPERTY:TYPE>,MODULE_LIBRARY>)
  target_link_libraries(thimble_host INTERFACE $<IF:${is_module},-l${name},${archive}>)
endfunction()

# Archives, so that the command needs no further library, and pages these in only to read a
# picture. That is why PNG is libpng's: Debian has no archive of libspng.
foreach(name jpeg png16 z)
  find_library(THIMBLE_LIB_${name} NAMES lib${name}.a ${name} REQUIRED)
  thimble_link_archive(${THIMBLE_LIB_${name}} ${name})
endforeach()

# libwebp has no hook for its heap, so a copy of its archive calls ours, which keeps a limit.
find_library(THIMBLE_LIB_webp libwebp.a REQUIRED)
set(limited_webp ${CMAKE_CURRENT_BINARY_DIR}/libwebp.a)
add_custom_command(
  OUTPUT ${limited_webp}
  COMMAND ${CMAKE_OBJCOPY} --redefine-sym malloc=thimble_webp_malloc
          --redefine-sym calloc=thimble_webp_calloc ${THIMBLE_LIB_webp} ${limited_webp}
  DEPENDS ${THIMBLE_LIB_webp}
  VERBATIM)
target_sources(thimble_host PRIVATE ${limited_webp})
target_link_libraries(thimble_host PRIVATE ${limited_webp})

# The programs' heap. Sanitizers bring their own, the library has none, and Debian has no static
# mimalloc.
if(THIMBLE_SANITIZERS OR THIMBLE_STATIC)
  add_library(thimble_heap INTERFACE)
else()
  find_package(mimalloc REQUIRED)
  add_library(thimble_heap STATIC heap.cpp)
  # It replaces malloc by being loaded, even into a program that never names it.
  target_link_libraries(thimble_heap PUBLIC -Wl,--push-state,--no-as-needed mimalloc
                                            -Wl,--pop-state)
endif()

# ICU, since iconv needs modules even for UTF-16, which a static program or a small root file system
# lacks. An archive, since the shared library would load libstdc++.
find_package(ICU REQUIRED COMPONENTS uc)
find_library(THIMBLE_LIB_icudata libicudata.a REQUIRED)
find_library(THIMBLE_LIB_icuuc libicuuc.a REQUIRED)
find_program(THIMBLE_ICUPKG icupkg PATHS /usr/sbin REQUIRED NO_CMAKE_FIND_ROOT_PATH)
add_library(thimble_encoding_tables STATIC files/encoding_tables.cpp)
thimble_link_archive(${THIMBLE_LIB_icuuc} icuuc)
target_link_libraries(thimble_host PRIVATE thimble_encoding_tables ${CMAKE_DL_LIBS})
if(THIMBLE_STATIC)
  # ICU names dlopen only for plug-ins, which are never loaded, and the linker would warn of it.
  target_link_options(thimble_host INTERFACE -Wl,--wrap=dlopen,--defsym=__wrap_dlopen=abort)
endif()

# Most of ICU's data is for other jobs than decoding, and is left out. So are the large and rare
# tables of X11's compound text, ISO-2022-CN and EUC-TW.
string(REGEX MATCH "^[0-9]+" icu_release ${ICU_VERSION})
set(tables ${CMAKE_CURRENT_BINARY_DIR}/icudt${icu_release}l.dat)
foreach(unused *.res *.brk *.dict *.nrm *.spp *.cfu coll/* u*.icu icu-internal-* cns-11643-*
               iso-ir-165.cnv euc-tw-*)
  list(APPEND removals COMMAND ${THIMBLE_ICUPKG} --remove ${unused} ${tables})
endforeach()
add_custom_command(
  OUTPUT ${tables}
  COMMAND ${CMAKE_AR} p ${THIMBLE_LIB_icudata} > ${tables}
  COMMAND ${CMAKE_OBJCOPY} -O binary --only-section=.rodata ${tables}
  ${removals}
  DEPENDS ${THIMBLE_LIB_icudata}
  VERBATIM)
set_source_files_properties(files/encoding_tables.cpp PROPERTIES OBJECT_DEPENDS ${tables})
target_compile_definitions(thimble_encoding_tables PRIVATE THIMBLE_ICU_FILE="${tables}"
                           THIMBLE_ICU_SYMBOL="icudt${icu_release}_dat")
