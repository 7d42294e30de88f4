target_sources(thimble PRIVATE cpu_x86.cpp workers.cpp)

find_package(Threads REQUIRED)
target_sources(thimble PRIVATE posix/file.cpp posix/machine.cpp posix/port.cpp posix/thread.cpp)
target_compile_definitions(thimble PRIVATE _FILE_OFFSET_BITS=64)
target_link_libraries(thimble PRIVATE Threads::Threads)
