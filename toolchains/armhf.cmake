# 32-bit Arm Linux, from ARMv7-A on. The compiler finds Debian's multiarch libraries by itself.
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR arm)
set(CMAKE_C_COMPILER arm-linux-gnueabihf-gcc)
set(CMAKE_CXX_COMPILER arm-linux-gnueabihf-g++)
set(ENV{PKG_CONFIG_LIBDIR} /usr/lib/arm-linux-gnueabihf/pkgconfig:/usr/share/pkgconfig)

# Raspberry Pi OS's compiler would assume ARMv6, for which there are no NEON kernels.
set(CMAKE_C_FLAGS_INIT "-march=armv7-a+fp")
# -Wno-psabi drops notes about calling code that was compiled before g++ 7.
set(CMAKE_CXX_FLAGS_INIT "${CMAKE_C_FLAGS_INIT} -Wno-psabi -D_FILE_OFFSET_BITS=64")
