target_sources(thimble PRIVATE arena.cpp index_pool.cpp)
