find_package(Threads REQUIRED)
target_sources(thimble PRIVATE posix/port.cpp)
target_link_libraries(thimble PRIVATE Threads::Threads)
