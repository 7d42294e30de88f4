target_sources(thimble PRIVATE arena.cpp)
