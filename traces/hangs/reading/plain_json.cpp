// Reads JSON as plain data. The parser hands over events, so a text that is cut short still gives its start.

#include <algorithm>
#include <nlohmann/json.hpp>

#include "schedules/base/error.h"
#include "traces/hangs/reading/plain_data.h"

namespace pipevet::hangs {

class JsonEvents final : public nlohmann::json::json_sax_t {
 public:
  JsonEvents(PlainData& data, std::string_view text) : data_(data), text_(text) {}

  bool null() override { return push({}); }
  bool boolean(bool value) override { return number_integer(value ? 1 : 0); }
  bool number_integer(number_integer_t value) override { return push({Type::integer, value}); }
  bool number_unsigned(number_unsigned_t value) override {
    return number_integer(static_cast<number_integer_t>(value));
  }
  bool number_float(number_float_t /*value*/, const string_t& /*text*/) override {
    return push({Type::real, 0});
  }
  bool string(string_t& value) override {
    push(PlainData::Value::text_at(data_.characters_.size(), value.size()));
    data_.characters_ += value;
    return true;
  }
  bool key(string_t& name) override { return string(name); }
  bool binary(binary_t& /*value*/) override { return null(); }
  bool start_object(std::size_t /*size*/) override { return open(Type::dict); }
  bool end_object() override { return close(); }
  bool start_array(std::size_t /*size*/) override { return open(Type::list); }
  bool end_array() override { return close(); }

  bool parse_error(std::size_t position, const std::string& /*token*/,
                   const nlohmann::json::exception& /*error*/) override {
    if (position <= text_.size()) {
      const auto line = static_cast<Id>(std::ranges::count(text_.substr(0, position), '\n') + 1);
      throw InvalidInput("this dump is damaged, and is no longer JSON", data_.file_, {line});
    }
    data_.end_early();
    return false;
  }

 private:
  using Type = PlainData::Type;

  bool push(PlainData::Value value) {
    data_.stack_.push_back(value);
    return true;
  }
  bool open(Type type) {
    data_.push_container(type);
    data_.marks_.push_back(data_.stack_.size());
    return true;
  }
  bool close() {
    data_.move_into(data_.stack_[data_.marks_.back() - 1], data_.marks_.back());
    data_.marks_.pop_back();
    return true;
  }

  PlainData& data_;
  std::string_view text_;
};

PlainData PlainData::from_json(const Source& source) {
  if (!source.text.empty()) require_text(source);
  PlainData data(source);
  const std::string_view text =
      std::string_view(source.text).substr(0, source.text.find_last_not_of(" \r\n") + 1);
  JsonEvents events(data, text);
  nlohmann::json::sax_parse(text, &events);
  return data;
}

}  // namespace pipevet::hangs
