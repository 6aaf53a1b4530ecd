// NOLINTBEGIN(misc-no-recursion): the depth is limited.

#include <fmt/format.h>

#include <algorithm>
#include <functional>

#include "schedules/base/limits.h"
#include "schedules/base/text.h"
#include "schedules/job/config/compose.h"

namespace pipevet::config {
namespace {

using Value = Config::Value;

/// The position of the first of `stops` that lies outside all `${...}`.
std::size_t find_outside(std::string_view text, std::string_view stops) {
  Id open = 0;
  for (std::size_t i = 0; i < text.size(); ++i) {
    if (open == 0 && stops.find(text[i]) != std::string_view::npos) return i;
    if (text[i] == '{') ++open;
    if (text[i] == '}' && open > 0) --open;
  }
  return std::string_view::npos;
}

/// The two sides of the first `separator` that lies outside all `${...}`.
std::pair<std::string_view, std::optional<std::string_view>> cut(std::string_view text, char separator) {
  const std::size_t at = find_outside(text, {&separator, 1});
  if (at == std::string_view::npos) return {trim(text), std::nullopt};
  return {trim(text.substr(0, at)), trim(text.substr(at + 1))};
}

Value doubted(std::string why, std::string variable = {}) {
  return {.doubt = std::move(why), .variable = std::move(variable)};
}

class Interpolator {
 public:
  Interpolator(const Config& config, const shell::Environment& variables)
      : config_(config), variables_(variables) {}

  /// The value of a key that is there, with its references replaced.
  const Value& resolved(const std::string& key) {
    const Value& written = *config_.find(key);
    if (written.text.find("${") == std::string::npos || !written.doubt.empty()) return written;
    if (const auto known = done_.find(key); known != done_.end()) return known->second;
    done_[key] = doubted(fmt::format("`{}` refers to itself", key));
    const Nesting nesting(*this, key);
    Value value = written.items ? expand_items(*written.items) : expand(written.text);
    value.file = written.file;
    value.line = written.line;
    return done_[key] = std::move(value);
  }

  Consulted consulted{};

 private:
  /// Marks a key as the one being worked out, for as long as it lives.
  struct Nesting {
    Nesting(Interpolator& owner, const std::string& key) : keys(owner.keys_) { keys.push_back(key); }
    ~Nesting() { keys.pop_back(); }
    Nesting(const Nesting&) = delete;
    Nesting& operator=(const Nesting&) = delete;
    Nesting(Nesting&&) = delete;
    Nesting& operator=(Nesting&&) = delete;
    std::vector<std::string>& keys;
  };

  void spend(std::size_t bytes) {
    const Value& at = *config_.find(keys_.front());
    limits::script_depth.check(keys_.size(), at.file, {at.line});
    limits::config_bytes.check(spent_ += bytes, at.file, {at.line});
  }

  Value expand_items(std::vector<std::string> items) {
    for (std::string& item : items) {
      Value value = expand(item);
      if (!value.doubt.empty()) return value;
      item = std::move(value.text);
    }
    return Value::list(std::move(items), "", 0);
  }

  /// A text that is one reference and no more takes that value's type.
  Value expand(std::string_view text) {
    const Nesting nesting(*this, std::string(keys_.back()));
    spend(text.size());
    Value result;
    for (std::size_t start = text.find("${"); start != std::string_view::npos; start = text.find("${")) {
      const std::size_t length = find_outside(text.substr(start + 2), "}");
      if (length == std::string_view::npos) break;
      Value part = reference(text.substr(start + 2, length));
      spend(part.text.size());
      if (!part.doubt.empty() || (result.text.empty() && length + 3 == text.size())) return part;
      result.text.append(text.substr(0, start)).append(part.text);
      text.remove_prefix(start + length + 3);
    }
    result.text += text;
    return result;
  }

  /// Each leading dot goes up a level from the key that refers.
  std::string absolute(std::string_view path) const {
    if (!path.starts_with('.')) return std::string(path);
    std::string base = keys_.back();
    for (; path.starts_with('.'); path.remove_prefix(1))
      base.resize(base.find('.') == std::string::npos ? 0 : base.rfind('.'));
    return base.empty() ? std::string(path) : fmt::format("{}.{}", base, path);
  }

  Value fallback(std::string_view text) {
    const bool quoted = text.size() > 1 && text.find_first_of("'\"") == 0 && text.back() == text.front();
    return expand(quoted ? text.substr(1, text.size() - 2) : text);
  }

  Value variable(const std::string& name, std::optional<std::string_view> otherwise) {
    if (const auto found = variables_.find(name); found != variables_.end()) {
      consulted.given.insert(name);
      return {found->second};
    }
    if (!otherwise) return doubted(fmt::format("nothing sets {0} (give --env {0}=VALUE)", name), name);
    for (const std::string& key : keys_) consulted.unset[key] = name;
    return fallback(*otherwise);
  }

  Value arithmetic(std::string_view name, std::string_view left, std::string_view right) {
    static const std::map<std::string_view, std::function<double(double, double)>> operations{
        {"add", std::plus()},
        {"mul", std::multiplies()},
        {"div", std::divides()},
        {"max", [](double a, double b) { return std::max(a, b); }}};
    const auto operation = operations.find(name);
    if (operation != operations.end()) {
      const Value a = expand(left);
      const Value b = expand(right);
      if (!a.doubt.empty() || !b.doubt.empty()) return a.doubt.empty() ? b : a;
      const auto x = parse_number<double>(a.text);
      const auto y = parse_number<double>(b.text);
      if (x && y) return {fmt::to_string(operation->second(*x, *y))};
    }
    return doubted(
        fmt::format("it rests on the resolver {}, which pipevet does not work out here", quote(name)));
  }

  /// OmegaConf writes `${a.b}` and `${resolver:x,y}`. Other projects write a variable as `${NAME}`, and its
  /// default as `${NAME:x}` or `${NAME:-x}`.
  Value reference(std::string_view inner) {
    const auto [head, tail] = cut(inner, ':');
    Value name = expand(head);
    if (!name.doubt.empty()) return name;
    const auto is_lower = [](char c) { return c == '.' || (c >= 'a' && c <= 'z'); };
    if (const std::string key = absolute(name.text); !tail && config_.find(key) != nullptr)
      return resolved(key);
    if (std::ranges::none_of(name.text, is_lower)) {
      const bool as_in_bash = tail && tail->starts_with('-') && tail != "-1";
      return variable(name.text, as_in_bash ? tail->substr(1) : tail);
    }
    if (!tail) return doubted(fmt::format("it rests on `{}`, which has no value here", name.text));
    const auto [first, second] = cut(*tail, ',');
    if (name.text == "oc.env") return variable(std::string(first), second);
    if (name.text == "oc.decode") return expand(*tail);
    if (name.text != "oc.select") return arithmetic(name.text, first, second.value_or(""));
    const std::string key = absolute(first);
    return config_.find(key) != nullptr ? resolved(key) : fallback(second.value_or("null"));
  }

  const Config& config_;
  const shell::Environment& variables_;
  std::map<std::string, Value> done_;
  std::vector<std::string> keys_;  ///< The key of each level of nesting that is being worked out.
  std::size_t spent_ = 0;
};

}  // namespace

Consulted interpolate(Config& config, const shell::Environment& variables) {
  const Config written = config;
  Interpolator interpolator(written, variables);
  for (const auto& [key, value] : written.all()) {
    if (value.text.find("${") != std::string::npos) config.set(key, interpolator.resolved(key));
  }
  return std::move(interpolator.consulted);
}

}  // namespace pipevet::config

// NOLINTEND(misc-no-recursion)
