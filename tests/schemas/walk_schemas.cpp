// Walks at random through the automata of schemas, which meets more of their corners than a model
// would. Each line of the input is a schema. Each line of the output has its replies, or says why
// it was refused. The exit status is 1 if a reply ever could not go on.
#include <iostream>
#include <nlohmann/json.hpp>
#include <string>

#include "tests/runtime/sampling/json_schema/compiled.h"
#include "tests/runtime/sampling/json_schema/random_reply.h"
#include "thimble/schema.h"

int main(int argc, char** argv) {
  if (argc < 2) {
    std::cerr << "usage: walk_schemas WALKS [--lenient] [--any-order] < SCHEMAS\n";
    return 2;
  }
  const std::vector<std::string> flags(argv + 2, argv + argc);
  const thimble::json_schema::Options options{
      .lenient = std::ranges::count(flags, "--lenient") > 0,
      .any_order = std::ranges::count(flags, "--any-order") > 0};
  std::mt19937 random(1);
  int status = 0;
  for (std::string schema; std::getline(std::cin, schema);) {
    const thimble::testing::Compiled compiled(schema, THIMBLE_MAX_SCHEMA_BYTES, options);
    nlohmann::json result = {{"replies", nlohmann::json::array()},
                             {"bytes", compiled.needed_bytes()}};
    if (!compiled.status().ok()) result["refusal"] = {compiled.status().reason, compiled.fault()};
    for (int walks = std::stoi(argv[1]); walks > 0 && compiled.status().ok(); --walks) {
      const auto reply = thimble::testing::random_reply(compiled.grammar(), random, 4000);
      if (reply.is_whole) result["replies"].push_back(reply.text);
      if (!reply.is_stuck) continue;
      result["dead_end"] = reply.text;
      status = 1;
    }
    std::cout << result.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace) << '\n';
  }
  return status;
}
