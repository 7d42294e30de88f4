// The commands. Each declares its flags, parses them, and works.
//
// To add one, declare it here, and list it in main.cpp and its sources in CMakeLists.txt. A small
// one is a file beside this, as info.cpp is; a larger one is a folder. What two commands share goes
// in common/, and what the server or the converter needs too goes in tools/host.
#pragma once

#include "tools/host/flags/command_line.h"

namespace thimble::host::cli {

void bench(CommandLine& line);
void chat(CommandLine& line);
void convert(CommandLine& line);
void eval(CommandLine& line);
void follow(CommandLine& line);
void info(CommandLine& line);
void models(CommandLine& line);
void plan(CommandLine& line);
void serve(CommandLine& line);
void run(CommandLine& line);
void selfcheck(CommandLine& line);
void tokenize(CommandLine& line);
void watch(CommandLine& line);

}  // namespace thimble::host::cli
