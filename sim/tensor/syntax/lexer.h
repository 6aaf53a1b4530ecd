#pragma once

#include "sim/tensor/syntax/block.h"

namespace pipevet::tensor {

struct Token {
  enum Kind : std::uint8_t { name, number, string, symbol, newline, indent, dedent, end };

  Kind kind = end;
  std::string_view text;  ///< Within the block's own text.
  Place place;
};

/// Python's tokens. The last is `end`.
std::vector<Token> tokenize(const Block& block);

}  // namespace pipevet::tensor
