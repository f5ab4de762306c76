#include "src/formats/tflite/file/zip_archive.hpp"

#include <string>

#include "tests/support/catch.hpp"

namespace inlay::detail::tflite {
namespace {

std::string number(std::size_t value, int width) {
  std::string bytes;
  for (int i = 0; i < width; ++i) bytes += static_cast<char>(value >> (8 * i));
  return bytes;
}

struct Entry {
  std::string name;
  std::string data;
  int method = 0;
};

/// An archive whose offsets count from `origin` bytes before it.
std::string archive(const std::vector<Entry>& entries, std::size_t origin, const std::string& comment = {}) {
  std::string body;
  std::string directory;
  for (const Entry& entry : entries) {
    const std::string common = number(0, 4) + number(entry.method, 2) + number(0, 8) +
                               number(entry.data.size(), 4) + number(entry.data.size(), 4) +
                               number(entry.name.size(), 2);
    directory +=
        "PK\1\2" + number(0, 2) + common + std::string(12, 0) + number(origin + body.size(), 4) + entry.name;
    body += "PK\3\4" + common + number(3, 2) + entry.name + "pad" + entry.data;
  }
  return body + directory + "PK\5\6" + number(0, 8) + number(directory.size(), 4) +
         number(origin + body.size(), 4) + number(comment.size(), 2) + comment;
}

std::string listing(const std::string& file) {
  std::string text;
  for (const FileMetadata& entry : zipped_files(std::as_bytes(std::span(file)))) {
    text += std::string(entry.name) + "=";
    text.append(reinterpret_cast<const char*>(entry.data.data()), entry.data.size()) += ";";
  }
  return text;
}

const std::string model(100, 'm');
const std::vector<Entry> entries{{"labels.txt", "cat"}, {"packed", "???", 8}, {"empty", ""}};

TEST_CASE("stored files are found however the archive was joined on") {
  CHECK(listing(model + archive(entries, model.size())) == "labels.txt=cat;empty=;");
  CHECK(listing(model + archive(entries, 0, "a comment")) == "labels.txt=cat;empty=;");
  CHECK(listing(model).empty());
  CHECK(listing("PK").empty());
}

TEST_CASE("a damaged archive gives only bytes of the file") {
  const std::string whole = model + archive(entries, model.size());
  for (std::size_t position = model.size(); position < whole.size(); ++position) {
    std::string file = whole;
    file[position] = '\xff';
    const Bytes bytes = std::as_bytes(std::span(file));
    for (const FileMetadata& entry : zipped_files(bytes)) {
      CHECK(entry.data.data() + entry.data.size() <= bytes.data() + bytes.size());
      CHECK(entry.name.data() + entry.name.size() <= file.data() + file.size());
    }
  }
}

}  // namespace
}  // namespace inlay::detail::tflite
