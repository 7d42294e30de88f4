# thimble_add_budget_test(NAME MODEL file LIMITS file [WORKLOAD file] [OPTIONS flag...])
#
# Adds a test that runs `thimble plan --check`, and leaves its JUnit report in NAME.xml. The target
# NAME_limits writes the limits file afresh. Relative paths start at the current source folder.
function(thimble_add_budget_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "MODEL;LIMITS;WORKLOAD" OPTIONS)
  if(NOT DEFINED arg_MODEL OR NOT DEFINED arg_LIMITS OR DEFINED arg_UNPARSED_ARGUMENTS
     OR DEFINED arg_KEYWORDS_MISSING_VALUES)
    message(FATAL_ERROR "usage: thimble_add_budget_test(NAME MODEL file LIMITS file "
                        "[WORKLOAD file] [OPTIONS flag...])")
  endif()

  # A plan is the same on every target, so a cross build asks the host's command.
  if(TARGET thimble::command AND NOT CMAKE_CROSSCOMPILING)
    set(command $<TARGET_FILE:thimble::command>)
  else()
    find_program(THIMBLE_COMMAND thimble NO_CMAKE_FIND_ROOT_PATH NO_CMAKE_PATH
                 NO_CMAKE_ENVIRONMENT_PATH REQUIRED)
    set(command ${THIMBLE_COMMAND})
  endif()

  set(plan ${command} plan ${arg_MODEL} ${arg_OPTIONS})
  if(DEFINED arg_WORKLOAD)
    list(APPEND plan --workload ${arg_WORKLOAD})
  endif()
  add_test(NAME ${name}
           COMMAND ${plan} --check ${arg_LIMITS} --junit ${CMAKE_CURRENT_BINARY_DIR}/${name}.xml
           WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  add_custom_target(${name}_limits COMMAND ${plan} --write-limits ${arg_LIMITS}
                    WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR} VERBATIM)
endfunction()
