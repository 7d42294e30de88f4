add_subdirectory(convert)
add_subdirectory(cli)
