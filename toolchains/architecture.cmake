# Sets THIMBLE_ARCHITECTURE to x86, aarch64, armv7, arm_helium, arm (no vector kernels) or other.
#
# It asks the compiler. CMAKE_SYSTEM_PROCESSOR describes the kernel, and many a 32-bit system runs
# on a 64-bit one.
block(PROPAGATE THIMBLE_ARCHITECTURE)
  set(x86 "defined(__x86_64__)")
  set(aarch64 "defined(__aarch64__)")
  set(armv7 "defined(__arm__) && __ARM_ARCH_PROFILE == 'A' && defined(__ARM_FP)")
  set(arm_helium "defined(__ARM_FEATURE_MVE)")
  set(arm "defined(__arm__)")
  set(CMAKE_TRY_COMPILE_TARGET_TYPE STATIC_LIBRARY)

  set(THIMBLE_ARCHITECTURE other)
  foreach(name x86 aarch64 armv7 arm_helium arm)
    try_compile(matches SOURCE_FROM_CONTENT ${name}.c "#if !(${${name}})\n#error\n#endif\n" NO_CACHE)
    if(matches)
      set(THIMBLE_ARCHITECTURE ${name})
      break()
    endif()
  endforeach()
endblock()

if(THIMBLE_ARCHITECTURE STREQUAL "arm" AND CMAKE_SYSTEM_NAME STREQUAL "Linux")
  message(WARNING "This compiler does not target ARMv7-A with floating point, so only the scalar "
                  "kernels will be built. For a Raspberry Pi 2 or later, use the armhf preset.")
endif()
