// Which type each matrix gets: --weights, --encoder-weights, --group and --tensor.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "format/tiles.h"

namespace thimble::convert {

struct Encoding {
  WeightType type = WeightType::fp32;
  uint32_t group_columns = 0;
  bool residual = false;  // For every row.
  // Otherwise it is for one token in so many. The first 48th make up over half of a text.
  uint32_t tokens_per_common_token = 48;

  // How many first rows of an embedding or head get a residual.
  uint32_t residual_rows(uint32_t vocabulary) const;
};

// What a matrix does, which sets its usual type and how it is calibrated.
enum class Role : uint8_t {
  decoder_layer,
  vocabulary,  // A decoder's embedding or head.
  per_layer_embedding,
  encoder_layer,
  encoder_embedding,  // The patch matrix and the positions. They are always floats.
  connector,          // It is never int4.
  // The rest of a geometry model. Its heads are int8 unless a rule says otherwise, since nothing
  // after them averages their errors out. Its small matrices, at either end, are always floats.
  trunk,
  head,
  small,
};

// It has rows for every token, and so may be too large to hold as floats.
constexpr bool is_token_table(Role role) {
  return role == Role::vocabulary || role == Role::per_layer_embedding;
}

class Recipe {
 public:
  // Types are spelled int4, int4-fine, int8, fp16 or fp32; int4:64 gives a group size too. Each of
  // `tensors` is GLOB=TYPE. By default an encoder is int8, unless `weights` is a float type.
  // Throws a Failure.
  explicit Recipe(std::string_view weights = "int4", uint32_t group_columns = 32,
                  const std::vector<std::string>& tensors = {},
                  std::string_view encoder_weights = {});

  // `names` are the matrix's own and any alias. The last rule that matches one wins.
  Encoding choose(const std::vector<std::string>& names, Role role) const;

  // Another recipe, which this one's rules and its encoder's type override.
  Recipe over(std::string_view weights, uint32_t group_columns) const;

  // With these in place of the usual types, by whole names. Its rules still override them.
  Recipe with(std::map<std::string, Encoding> encodings) const;

  bool has_rule_for(const std::vector<std::string>& names) const;

  // Whether it leaves the groups of int4 open, as the default does.
  bool is_flexible() const { return weights_ == "int4" && group_columns_ == 32; }

  const std::string& weights() const { return weights_; }
  bool has_encoder_weights() const { return encoder_.has_value(); }

  // Throws a Failure if some glob matches none of these.
  void check_globs(const std::vector<std::string>& names) const;

 private:
  struct Rule {
    std::string glob;
    Encoding encoding;  // A group size of zero leaves the choice open.
  };

  Encoding usual(Role role) const;

  std::string weights_;
  uint32_t group_columns_;
  Encoding default_;
  std::optional<Encoding> encoder_;
  std::map<std::string, Encoding> by_name_;
  std::vector<Rule> rules_;
};

}  // namespace thimble::convert
