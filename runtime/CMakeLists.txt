add_subdirectory(text)
