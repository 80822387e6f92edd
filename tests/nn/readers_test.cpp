// IDX, CSV and LETOR files: clean, as people save them, and broken.
#include <zlib.h>

#include "fixtures.hpp"

using namespace std::string_literals;
using Doubles = std::vector<double>;
using Strings = std::vector<std::string>;

namespace {

const std::string kImages = "\0\0\x08\x03\0\0\0\x02\0\0\0\x01\0\0\0\x02\x00\xFF\x33\x66"s;
const std::string kLabels = "\0\0\x08\x01\0\0\0\x02\x07\x01"s;

std::string gzipped(const std::string& bytes) {
  const ScratchFolder folder;
  gzFile file = gzopen(folder.path("packed").c_str(), "wb");
  gzwrite(file, bytes.data(), static_cast<unsigned>(bytes.size()));
  gzclose(file);
  return folder.read("packed");
}

Dataset idx(const std::string& images, const std::string& labels) {
  const ScratchFolder folder;
  return read_idx(folder.write("images", images), folder.write("labels", labels), {2});
}

Table csv(const std::string& text, CsvOptions options = {}) {
  return read_csv(ScratchFolder().write("t.csv", text), options);
}

Doubles sizes_in(const std::string& text, CsvOptions options = {}) {
  const Table table = csv(text, options);
  return table.numbers(table.column("size"));
}

Ranking letor(const std::string& text, size_t width = 0) {
  return read_letor(ScratchFolder().write("r.txt", text), width);
}

// Damaged copies must be read or refused with an Error that is safe to print.
template <class Read>
void check_survives_damage(const std::string& clean, Read read) {
  const std::string alphabet = ",;\"\n\r\t :#.-e019\x1B\xFF\0"s;
  std::mt19937 bits(5);
  for (int round = 0; round < 400; ++round) {
    std::string text = clean;
    for (size_t edits = 1 + bits() % 4; edits > 0; --edits) {
      text.replace(bits() % (text.size() + 1), bits() % 3, bits() % 3, alphabet[bits() % alphabet.size()]);
    }
    CHECK(error_of([&] { read(text); }).find_first_of("\x1B\xFF\n") == std::string::npos);
  }
}

}  // namespace

TEST_CASE("IDX files read the same plain or packed", "[files]") {
  const Dataset data = GENERATE(false, true) ? idx(gzipped(kImages), gzipped(kLabels)) : idx(kImages, kLabels);
  CHECK(data.inputs().shape() == Shape{2, 2});
  CHECK(data.inputs().values<float>() == Floats{0, 1, 0.2F, 0.4F});
  CHECK(data.targets().values<int32_t>() == std::vector{7, 1});
}

TEST_CASE("Broken IDX files are refused with the cause", "[files]") {
  const auto refusal = [](const std::string& images, const std::string& labels = kLabels) {
    return error_of([&] { idx(images, labels); });
  };
  CHECK_THAT(refusal(kImages.substr(0, 19)), says("images: it is truncated: the data of [2, 1, 2] needs 4 bytes"));
  CHECK_THAT(refusal(gzipped(kImages).substr(0, gzipped(kImages).size() - 3)), says("gzip stream is truncated"));
  CHECK_THAT(refusal(kImages + "x"), says("it goes on after"));
  CHECK_THAT(refusal("<html>not found"), says("not an IDX file"));
  CHECK_THAT(refusal(kLabels, kImages), says("Are the two files swapped?"));
  CHECK_THAT(refusal(kImages, "\0\0\x08\x01\0\0\0\x01\x07"s), says("has 2 images, but"));
  CHECK_THAT(refusal(kImages, "\0\0\x08\x01\0\0\0\0"s), says("labels: it is empty"));
  CHECK_THAT(refusal("\0\0\x08\x02\xFF\xFF\xFF\xFF\xFF\xFF\xFF\xFF"s), says("more than the limit"));
  CHECK_THAT(error_of([] { read_idx("no/such", "no/such", {2}); }), says("no/such: cannot be opened"));
  check_survives_damage(kImages, [](const std::string& bytes) { idx(bytes, kLabels); });
}

TEST_CASE("CSV files as people save them read like the clean one", "[files]") {
  const std::string text =
      GENERATE(as<std::string>(), "size,kind\n1234.5,grün\n-2,b\n", "\xEF\xBB\xBFsize,kind\r\n1234.5,grün\r\n-2,b",
               "size,kind\r1234.5,gr\xFCn\r-2,b\r", "size;kind\n1.234,5;grün\n-2;b\n;\n",
               "Size \t Kind\n1\u00A0234,5\tgrün\n\u22122\tb\n", "sep=;\nsize;kind\n1234,5;grün\n2-;b\n",
               "My survey\n\nsize,kind\n\"1,234.5\", \"grün\"\n  \n(2),b\n\n",
               "My survey,,\n,,\nsize,kind,\n1.2345E3,grün,\n-2,b,\n", ",size,kind\n0,1234.5,grün\n1,-2,b\n",
               gzipped("size,kind\n1234.5,grün\n-2,b\n"),
               "\xFF\xFE"s + std::string(reinterpret_cast<const char*>(u"size\tkind\n1234.5\tgrün\n-2\tb"), 52));
  CAPTURE(text);
  const Table table = csv(text);
  CHECK(table.columns.size() == 2);
  CHECK(table.numbers(table.column("size")) == Doubles{1234.5, -2});
  CHECK(table.column("kind").cells == Strings{"grün", "b"});
}

TEST_CASE("An unclear CSV file gets a message that names the line and the doubt", "[files]") {
  const auto refusal = [](const std::string& text) { return error_of([&] { sizes_in(text); }); };
  CHECK_THAT(refusal("size;kind\n1,234;a\n"), says("t.csv:2: \"1,234\" in column \"size\" may be 1234 or 1.234"));
  CHECK(sizes_in("size;kind\n1,234;a\n", {.decimal_mark = ','}) == Doubles{1.234});
  CHECK(sizes_in("size\n1,5\n2\n") == Doubles{1.5, 2});
  CHECK(sizes_in("size\n1.234\n2\n") == Doubles{1.234, 2});
  CHECK(sizes_in("size;other\n1,234;0,5\n") == Doubles{1.234});
  CHECK_THAT(refusal("size;kind\n1,5;a\n2,5;a\n2.5;a\n"), says("t.csv:4: \"2.5\" in column \"size\" has a different"));
  CHECK_THAT(refusal("size,kind\n1,\"a\nb\"\n1,5,a\n2,b\n"), says("t.csv:4: the row that begins \"1\" has 3 fields"));
  CHECK_THAT(refusal("size,kind\n1,a\nabout \x1B[2,b\n"), says("t.csv:3: \"about \\x1b[2\" in column \"size\" is not"));
  CHECK_THAT(refusal("size,kind\n1,a\n2,\"b\n3,c\n"), says("t.csv:3: a quote opens"));
  CHECK_THAT(refusal("kind,size\na,1\nb,2\nTotal,3\n"), says("t.csv:4: the last row says \"Total\""));
  CHECK_THAT(refusal("size,Size\n1,2\n"), says("two columns are named"));
  CHECK_THAT(refusal("1,2\n3,4\n"), says("Add a first row that names the columns"));
  CHECK_THAT(refusal("width,kind\n1,a\n"), says("no column \"size\". The columns are \"width\", \"kind\""));
  CHECK_THAT(refusal("size,kind\n"), says("no rows follow"));
  CHECK_THAT(refusal("\n\n"), says("it is empty"));
  CHECK_THAT(refusal("PK\x03\x04"), says("a workbook"));
  CHECK_THAT(refusal("a" + std::string(70000, ',')), says("past the limit of 65536 columns"));
  check_survives_damage("size,kind\n1.5,\"a,b\"\n2,b\n3,b\n",
                        [](const std::string& text) { prepare_table(csv(text), {.target = "kind"}); });
}

TEST_CASE("Any quoted text survives a CSV file", "[files]") {
  const Strings pieces{",", ";", "\"", "\n", "\t", "|", " ", "é", "7"};
  std::mt19937 bits(2);
  for (int round = 0; round < 100; ++round) {
    const std::string separator(1, ",;\t|"[bits() % 4]);
    std::string text = "id" + separator + "text\n";
    Strings cells(1 + bits() % 5, "<");
    for (std::string& cell : cells) {
      text += "1" + separator + "\"<";
      for (size_t length = bits() % 4; length > 0; --length) {
        const std::string& piece = pieces[bits() % pieces.size()];
        cell += piece;
        text += piece == "\"" ? "\"\"" : piece;
      }
      cell += ">";
      text += ">\"\n";
    }
    CAPTURE(text);
    CHECK(csv(text).column("text").cells == cells);
  }
}

TEST_CASE("A table is scaled, its labels are matched loosely, and its gaps follow the rule", "[files]") {
  const Table table = csv("id,size,colour,kind\n1,1,rosé,cat\n2,3,ROSE\u0301,Dog\n3,n/a,blue,dog.\n4,9,red,\n");
  const TableData data = prepare_table(table, {.target = "kind", .ignore = {"id"}, .validation_share = 0});
  CHECK(data.training.size() == 3);
  CHECK(data.rows_without_target == 1);

  const TableEncoder encoder = TableEncoder::from_json(data.encoder.to_json());
  CHECK(encoder.output_count() == 2);
  CHECK(encoder.encode(csv("Colour,new,size\nblue,x,4\nRosé,x,\ngreen,x,1\n")).values<float>() ==
        Floats{1, 0, 2, 0, 1, 0, 0, 0, -1});
  CHECK(encoder.decode(Tensor::on_host<float>({1, 2}, {0.7F, 0.1F})) == Strings{"cat"});
  CHECK_THAT(error_of([&] { encoder.encode(csv("size,new\n1,2\n")); }), says("there is no column \"colour\""));
  CHECK_THAT(error_of([] { TableEncoder::from_json("{\"version\": 2}"); }), says("later version"));
}

TEST_CASE("A numeric target is an amount unless it has a few whole values", "[files]") {
  const TableData amounts = prepare_table(csv("x,y\n1,10.5\n2,14.5\n"), {.target = "y", .validation_share = 0});
  CHECK(amounts.encoder.decode(Tensor::on_host<float>({2, 1}, {0, -1})) == Strings{"12.5", "10.5"});
  const TableData classes = prepare_table(csv("x,y\n1,0\n2,1\n3,1.0\n4,0\n5,0\n"), {.target = "y"});
  CHECK(classes.encoder.output_count() == 2);
  CHECK(classes.training.size() == 4);
  CHECK((classes.validation && classes.validation->size() == 1));
}

TEST_CASE("LETOR files are grouped by query, and cut into padded lists", "[files]") {
  const Ranking ranking =
      letor("# notes\r\n2 qid:7 2:4 1:1 # doc\r\n1 qid:3 1:5\n\n0\tqid:7  1:3 \n+1 qid:7 1:2 2:1e0");
  CHECK(ranking.query_starts == std::vector<size_t>{0, 3, 4});
  CHECK(ranking.features == Floats{0, 1, 4, 0, 3, 0, 0, 2, 1, 0, 5, 0});
  const Dataset lists = to_lists(ranking, 2);
  CHECK(lists.targets().values<float>() == Floats{2, 0, 1, -1, 1, -1});
  CHECK(lists.inputs().values<float>() == Floats{0, 0, 1, 0, 1, 0, 0, 0.5, 0.25, 0, 0, 0, 0, 0, 0, 0, 0, 0});

  const auto score = [&](const Floats& scores, size_t k) {
    return ndcg(ranking, Tensor::on_host({3, 2, 1}, scores), k);
  };
  CHECK(score({3, 1, 2, 9, 0, 9}, 10) == Approx(1));
  CHECK(score({1, 3, 2, 9, 0, 9}, 10) == Approx(((1 / std::log2(3) + 1.5) / (3 + 1 / std::log2(3)) + 1) / 2));
  CHECK(score({0, 0, 0, 0, 0, 0}, 1) == Approx((4.0 / 9 + 1) / 2));
}

TEST_CASE("Broken LETOR files are refused with the line", "[files]") {
  const auto refusal = [](const std::string& line, size_t width = 0) {
    return error_of([&] { letor("1 qid:1 1:1\n" + line, width); });
  };
  CHECK_THAT(refusal("1 1:0.5"), says("r.txt:2: qid:QUERY must follow"));
  CHECK_THAT(refusal("1 qid:1 1:0,5"), says("Write decimals with a point"));
  CHECK_THAT(refusal("1 qid:1 1:"), says("the value \"\" is not a finite number"));
  CHECK_THAT(refusal("1 qid:1 1:1 1:2"), says("feature 1 is given twice"));
  CHECK_THAT(refusal("-1 qid:1 1:1"), says("the relevance is -1"));
  CHECK_THAT(refusal("1 qid:1 4000000000:1"), says("past the last one allowed, 65535"));
  CHECK_THAT(refusal("1 qid:1 2:1", 2), says("past the last one allowed, 1"));
  CHECK_THAT(error_of([] { letor("# nothing\n"); }), says("it is empty"));
  check_survives_damage("2 qid:7 1:1 2:4 # doc\n0 qid:7 1:3\n",
                        [](const std::string& text) { to_lists(letor(text), 2); });
}
