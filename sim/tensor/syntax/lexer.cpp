#include "sim/tensor/syntax/lexer.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

namespace pipevet::tensor {
namespace {

bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool is_letter(char c) { return c == '_' || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); }

std::size_t word_length(std::string_view text, bool number) {
  std::size_t length = 1;
  for (; length < text.size(); ++length) {
    const char c = text[length];
    const bool sign = (c == '-' || c == '+') && (text[length - 1] == 'e' || text[length - 1] == 'E');
    if (!is_letter(c) && !is_digit(c) && (!number || (c != '.' && !sign))) break;
  }
  return length;
}

class Lexer {
 public:
  explicit Lexer(const Block& block) : block_(block) {}

  std::vector<Token> run() {
    for (std::string_view rest = block_.text; !rest.empty();) {
      line_ = rest.substr(0, rest.find('\n'));
      rest.remove_prefix(std::min(rest.size(), line_.size() + 1));
      ++number_;
      read_line();
    }
    if (!open_.empty()) {
      block_.refuse(open_.back().place, fmt::format("this {} is never closed", quote(open_.back().text)));
    }
    at_ = line_.size();
    for (; indents_.size() > 1; indents_.pop_back()) add(Token::dedent, 0);
    add(Token::end, 0);
    return std::move(tokens_);
  }

 private:
  Place here() const { return {number_, static_cast<Id>(at_ + 1)}; }

  void add(Token::Kind kind, std::size_t length) {
    tokens_.push_back({kind, line_.substr(at_, length), here()});
    at_ += length;
  }

  /// Moves to the next token of the line, if there is one.
  bool skip_space() {
    const std::size_t next = line_.find_first_not_of(" \t\r", at_);
    if (next == std::string_view::npos || line_[next] == '#') return false;
    at_ = next;
    return true;
  }

  void read_line() {
    at_ = 0;
    if (!skip_space()) return;
    if (open_.empty()) read_indent();
    while (skip_space()) read_token(line_.substr(at_));
    if (open_.empty()) add(Token::newline, 0);
  }

  void read_indent() {
    const std::string_view indent = line_.substr(0, at_);
    if (indent != indents_.back() && indent.starts_with(indents_.back())) {
      indents_.push_back(indent);
      return add(Token::indent, 0);
    }
    for (; indents_.back().size() > indent.size(); indents_.pop_back()) add(Token::dedent, 0);
    if (indents_.back() != indent) block_.refuse(here(), "this indentation matches no line above");
  }

  void read_token(std::string_view rest) {
    const char c = rest.front();
    if (is_letter(c)) return add(Token::name, word_length(rest, false));
    if (is_digit(c) || (c == '.' && rest.size() > 1 && is_digit(rest[1]))) {
      return add(Token::number, word_length(rest, true));
    }
    if (c == '"' || c == '\'') {
      const std::size_t close = rest.find(c, 1);
      if (close == std::string_view::npos) block_.refuse(here(), "this string is never closed");
      return add(Token::string, close + 1);
    }
    constexpr auto pairs =
        std::to_array<std::string_view>({"**", "//", "==", "!=", "<=", ">=", "+=", "-=", "*=", "/="});
    if (std::ranges::find(pairs, rest.substr(0, 2)) != pairs.end()) return add(Token::symbol, 2);
    if (std::string_view("+-*/%@<>=()[],:.&|~").find(c) == std::string_view::npos) {
      const bool ascii = static_cast<unsigned char>(c) < 0x80;
      block_.refuse(here(), ascii ? fmt::format("{} has no meaning here", quote(rest.substr(0, 1)))
                                  : "outside comments, a block is plain ASCII");
    }
    add(Token::symbol, 1);
    if (c == '(' || c == '[') open_.push_back(tokens_.back());
    if ((c == ')' || c == ']') && !open_.empty()) open_.pop_back();
  }

  const Block& block_;
  std::vector<Token> tokens_;
  std::vector<Token> open_;  ///< Brackets, inside which a line goes on.
  std::vector<std::string_view> indents_{""};
  std::string_view line_;
  Id number_ = 0;
  std::size_t at_ = 0;
};

}  // namespace

std::vector<Token> tokenize(const Block& block) { return Lexer(block).run(); }

}  // namespace pipevet::tensor
