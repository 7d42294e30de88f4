target_sources(thimble PRIVATE workers.cpp)
if(THIMBLE_ARCHITECTURE STREQUAL "x86")
  target_sources(thimble PRIVATE cpu_x86.cpp)
elseif(THIMBLE_ARCHITECTURE MATCHES "aarch64|arm")
  target_sources(thimble PRIVATE cpu_arm.cpp)
else()
  target_sources(thimble PRIVATE cpu_other.cpp)
endif()

find_package(Threads REQUIRED)
target_sources(thimble PRIVATE posix/file.cpp posix/file_storage.cpp posix/machine.cpp
                               posix/port.cpp posix/thread.cpp)
target_compile_definitions(thimble PRIVATE _FILE_OFFSET_BITS=64)
target_link_libraries(thimble PRIVATE Threads::Threads)
