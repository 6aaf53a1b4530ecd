#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

/// From a file's bytes to its text. Every function throws InvalidInput with the file and the cause.
namespace pipevet {

/// The kinds of file that pipevet reads. detect.cpp has a row for each.
enum class Format : std::uint8_t { trace, config, program, block, script, log, csv, yaml, toml, python };

/// The decoded text of a file.
struct Source {
  std::string text;                ///< UTF-8, with no byte order mark.
  std::string file;                ///< The file's name in messages.
  bool had_bom = false;            ///< Whether the bytes began with a byte order mark.
  std::optional<Format> format{};  ///< The format, once the user has named it or it has been detected.
};

/// Spare capacity, in bytes, at the end of a text that was read. It saves the JSON parser a copy.
inline constexpr std::size_t text_padding = 128;

/// The bytes of a file as they are stored, or of standard input for `-`.
std::string read_bytes(const std::string& path);

/// Unpacks gzip, converts UTF-16 and strips the byte order mark. `file` is the name in messages.
Source decode(std::string bytes, std::string file);

/// The name of a path in messages, which is `<stdin>` for `-`.
std::string display_name(const std::string& path);

/// Reads and decodes a file, or standard input for `-`.
Source read_source(const std::string& path);

/// Refuses a file that is empty, is no text, or is JSON under a line that would hide its format.
void require_text(const Source& source);

/// The text as an editor shows it, with no carriage returns or colour codes.
std::string plain_text(const Source& source);

/// Removes the first line from `text`, and returns it without its LF, CRLF or CR.
std::string_view take_line(std::string_view& text);

}  // namespace pipevet
