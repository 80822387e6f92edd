// IDX, CSV and LETOR files: clean, as people save them, and broken.
#include <zlib.h>
#include <gpucheck/nn/csv_output.hpp>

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

// One column, from cells separated by semicolons or commas.
std::string column_of(const Strings& cells, const std::string& separator = ";") {
  std::string text = "size" + separator + "kind\n";
  for (const std::string& cell : cells) text += '"' + cell + '"' + separator + "a\n";
  return text;
}

// Fitted to every row, and read back as from a checkpoint.
TableEncoder encoder_for(const std::string& text, const std::string& target = "y") {
  return TableEncoder::from_json(prepare_table(csv(text), {.target = target, .validation_share = 0}).encoder.to_json());
}

// Which input each cell of column "x" sets; -1 for none.
std::vector<int> labels_matched(const TableEncoder& encoder, const Strings& cells) {
  std::string text = "x;other\n";
  for (const std::string& cell : cells) text += cell + ";a\n";
  const Floats inputs = encoder.encode(csv(text)).values<float>();
  std::vector<int> matched(cells.size(), -1);
  for (size_t at = 0; at < inputs.size(); ++at) {
    if (inputs[at] == 1) matched[at / encoder.input_count()] = static_cast<int>(at % encoder.input_count());
  }
  return matched;
}

// Damaged copies must be read or refused with an Error that is safe to print.
template <class Read>
void check_survives_damage(const std::string& clean, Read read) {
  const std::string alphabet = ",;\"\n\r\t :#.-e019$%(\xC3\x1B\xFF\0"s;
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
  CHECK_THAT(error_of([] { TableEncoder::from_json("{\"version\": 3}"); }), says("later version"));
}

TEST_CASE("A numeric target is an amount unless it has a few whole values", "[files]") {
  const TableData amounts = prepare_table(csv("x,y\n1,10.5\n2,14.5\n"), {.target = "y", .validation_share = 0});
  CHECK(amounts.encoder.decode(Tensor::on_host<float>({2, 1}, {0, -1})) == Strings{"12.5", "10.5"});
  const TableData classes = prepare_table(csv("x,y\n1,0\n2,1\n3,1.0\n4,0\n5,0\n"), {.target = "y"});
  CHECK(classes.encoder.output_count() == 2);
  CHECK(classes.training.size() == 4);
  CHECK((classes.validation && classes.validation->size() == 1));
}

TEST_CASE("Money, percentages and measures are numbers", "[files]") {
  const std::string separator = GENERATE(";", ",");
  const auto sizes = [&](const Strings& cells) { return sizes_in(column_of(cells, separator)); };
  CHECK(sizes({"$81000", "$5.25", "7"}) == Doubles{81000, 5.25, 7});
  CHECK(sizes({"81.000 €", "950 €"}) == Doubles{81000, 950});
  CHECK(sizes({"$81,000", "$950"}) == Doubles{81000, 950});
  CHECK(sizes({"1.859 €", "1.85 €"}) == Doubles{1.859, 1.85});
  CHECK(sizes({"81.000,- €", "5,-"}) == Doubles{81000, 5});
  CHECK(sizes({"12%", "-0,5 %", "0", "%7", "３％"}) == Doubles{12, -0.5, 0, 7, 3});
  CHECK(sizes({"-$5", "$-5", "($5)", "$ (5)", "$5-", "$.5"}) == Doubles{-5, -5, -5, -5, -5, 0.5});
  CHECK(sizes({"R$ 1.234,50"}) == Doubles{1234.5});
  CHECK(sizes({"1’234.5 CHF", "–2 CHF"}) == Doubles{1234.5, -2});
  CHECK(sizes({"57 m2", "3"}) == Doubles{57, 3});
  CHECK(std::isnan(sizes({"$1", "-nan"})[1]));
}

TEST_CASE("A unit that leaves a number in doubt is refused with its line", "[files]") {
  const auto refusal = [](const Strings& cells) { return error_of([&] { sizes_in(column_of(cells, ",")); }); };
  CHECK_THAT(refusal({"€7", "$5", "$6"}), says(R"(t.csv:2: "€7" in column "size" has the unit "€", but)"));
  CHECK_THAT(refusal({"1", "2", "$5", "€7"}), says(R"(t.csv:5: "€7")"));
  CHECK_THAT(refusal({"12%", "13%", "0.14"}), says(R"(t.csv:4: "0.14" in column "size" has no unit)"));
  CHECK_THAT(refusal({"1", "2", "3 million"}), says(R"(t.csv:4: "3 million")"));
  CHECK_THAT(refusal({"$3.499"}), says("may be 3.499 or 3499"));
  CHECK_THAT(refusal({"€ 81.000"}), says("may be 81 or 81000"));
  CHECK_THAT(error_of([] { sizes_in("size,other\n1.859 €,0.5\n"); }), says("may be 1.859 or 1859"));
  CHECK(sizes_in("size,other\n$3.499,0.5\n") == Doubles{3.499});
  CHECK(sizes_in("size\n1,859 €\n", {.decimal_mark = ','}) == Doubles{1.859});
  for (const char* cell : {"$5$", "$", "5%%", "--$5", "$1,23,4", "10²", "$5k", "1st"}) {
    CHECK_THAT(refusal({"$1", cell}), says("t.csv:3: \""s + cell + "\" in column \"size\" is not a finite number"));
  }
}

TEST_CASE("Any amount reads back, however its country writes it", "[files]") {
  const std::vector<std::pair<std::string, std::string>> marks{
      {",", "."}, {".", ","}, {"\u202F", ","}, {"'", "."}, {"", ","}};
  const std::vector<std::pair<std::string, std::string>> units{{"", ""},   {"$", ""}, {"US$ ", ""}, {"", "\u00A0€"},
                                                               {"￥", ""}, {"", "%"}, {"", " %"}};
  const std::vector<std::pair<std::string, std::string>> signs{
      {"", ""}, {"-", ""}, {"\u2212", ""}, {"(", ")"}, {"", "-"}};
  std::mt19937 bits(3);
  for (int round = 0; round < 300; ++round) {
    const auto& [group, decimal] = marks[bits() % marks.size()];
    const auto& [unit_before, unit_after] = units[bits() % units.size()];
    Strings cells;
    Doubles expected;
    for (size_t rows = 1 + bits() % 4; rows > 0; --rows) {
      const size_t cents = bits() >> bits() % 32;
      const size_t sign = bits() % signs.size();
      std::string digits = std::to_string(cents / 100);
      for (size_t end = digits.size(); end > 3; end -= 3) digits.insert(end - 3, group);
      digits += decimal + std::to_string(100 + cents % 100).substr(1);
      const auto& [minus_before, minus_after] = signs[sign];
      cells.push_back(bits() % 2 == 0 ? minus_before + unit_before + digits + unit_after + minus_after
                                      : unit_before + minus_before + digits + minus_after + unit_after);
      expected.push_back(static_cast<double>(cents) / (sign == 0 ? 100 : -100));
    }
    CAPTURE(cells);
    CHECK(sizes_in(column_of(cells, round % 2 == 0 ? ";" : ",")) == expected);
  }
}

TEST_CASE("A model knows which columns are labels, and the units of the others", "[files]") {
  const TableEncoder encoder =
      encoder_for("cost,rate,mass,flat,tier,y\n$1,10%,1 kg,1 bed,$,$0.5\n$3,30%,3 kg,studio,$$,$2.5\n");
  CHECK(encoder.label_columns() == Strings{"flat", "tier"});
  CHECK(encoder.decode(Tensor::on_host<float>({1, 1}, {2})) == Strings{"3.5"});
  const auto inputs = [&](const std::string& row) {
    return encoder.encode(csv("cost,mass,rate,flat,tier\n" + row + ",studio,$\n")).values<float>();
  };
  CHECK(inputs("$5,4 kg,10%") == Floats{3, 0, 1, 2, -1, 1, 0});
  CHECK(inputs("5,4,10 %") == Floats{3, 0, 1, 2, -1, 1, 0});
  CHECK_THAT(error_of([&] { inputs("€5,4,10%"); }),
             says(R"(has the unit "€", but the column's numbers have the unit "$")"));
  CHECK_THAT(error_of([&] { inputs("5,4 lb,10%"); }), says(R"(t.csv:2: "4 lb")"));
  CHECK_THAT(error_of([&] { inputs("5,4,0.1"); }), says(R"(t.csv:2: "0.1")"));

  const TableEncoder rates = encoder_for("x,y\n1,5%\n2,5.0 %\n3,7%\n");
  CHECK(rates.decode(Tensor::on_host<float>({2, 2}, {1, 0, 0, 1})) == Strings{"5%", "7%"});
  const TableEncoder prices = encoder_for("x;y\n1;81.000 €\n2;95.000 €\n");
  CHECK(prices.decode(Tensor::on_host<float>({1, 2}, {1, 0})) == Strings{"81000"});
}

TEST_CASE("A predicted amount keeps all of its digits", "[files]") {
  const TableEncoder encoder = encoder_for("x,y\n1,1234567890.25\n2,1234567891.25\n");
  CHECK(encoder.decode(Tensor::on_host<float>({2, 1}, {-1, 0.25})) == Strings{"1234567890.25", "1234567890.875"});
}

TEST_CASE("Labels and names match in any script's case and form", "[files]") {
  const TableEncoder encoder = encoder_for("x,y\nd'or,0\nm2,1\nm²,0\nstraße,1\nøl,0\nčaj,1\nοδός,0\nガス,1\n");
  CHECK(labels_matched(encoder, {"C\u030CAJ", "D’OR", "Ｍ２", "M²", "STRASSE", "ØL", "ΟΔΌΣ", "ｶﾞｽ", "ol", "caj"}) ==
        std::vector{0, 1, 2, 3, 4, 5, 6, 7, -1, -1});
  CHECK(csv("Цена,Øre\n1,2\n").column("øRE").cells == Strings{"2"});
  CHECK(csv("Цена,Øre\n1,2\n").column("ЦЕНА").cells == Strings{"1"});
  CHECK_THAT(error_of([] { csv("Яя,яЯ\n1,2\n").column("яя"); }), says("more than one column"));
  CHECK_THAT(error_of([] { csv("a,b\n1,2\n").column("\xFF"); }), says(R"(no column "\xff")"));
}

TEST_CASE("An encoding of version 1 keeps its kinds of column and its matching", "[files]") {
  const std::string saved = R"({"inputs":[{"labels":["$5","$5.0","12%","5","Rosé","d'or","Øl","øl","Да"],"name":"x"}],)"
                            R"("target":{"labels":["$1","$2"],"name":"y"},"version":1})";
  const TableEncoder encoder = TableEncoder::from_json(saved);
  CHECK(encoder.to_json() == saved);
  CHECK(labels_matched(encoder, {"＄５", "$5.0", "12%", "5,0", "ROSE\u0301.", "D'OR", "ØL", "øL", "Да"}) ==
        std::vector{0, 1, 2, 3, 4, 5, 6, 7, 8});
  CHECK(labels_matched(encoder, {"$5.00", "12 %", "d’or", "да"}) == std::vector{-1, -1, -1, -1});
  CHECK(encoder.decode(Tensor::on_host<float>({1, 2}, {0, 1})) == Strings{"$2"});

  const TableEncoder twins =
      TableEncoder::from_json(R"({"inputs":[{"deviation":1,"mean":0,"name":"Ø"},{"deviation":1,"mean":0,"name":"ø"}],)"
                              R"("target":{"deviation":1,"mean":0,"name":"y"},"version":1})");
  CHECK(twins.encode(csv("ø,Ø,rate\n1.500,2,\"0,5%\"\n")).values<float>() == Floats{2, 1.5});
}

TEST_CASE("A stray byte or a NUL is refused with its line, wherever it is", "[files]") {
  std::mt19937 bits(4);
  for (int round = 0; round < 100; ++round) {
    const std::string line_end = Strings{"\n", "\r\n", "\r"}[bits() % 3];
    Strings lines(3 + bits() % 900, "1,plain");
    lines[0] = "size,kind";
    const size_t bad = 1 + bits() % (lines.size() - 1);
    if (round % 4 == 0) {
      lines[0].insert(0, "\xEF\xBB\xBF");
    } else {
      lines[1 + bad % (lines.size() - 1)] = "2,grün";
    }
    const bool nul = bits() % 2 == 0;
    lines[bad].insert(bits() % 8, 1, nul ? '\0' : static_cast<char>(0xA0 + bits() % 0x60));
    std::string text;
    for (const std::string& line : lines) text += line + line_end;
    CHECK_THAT(error_of([&] { csv(text); }),
               says("t.csv:" + std::to_string(bad + 1) + (nul ? ": this line holds a NUL" : ": the byte")));
  }
  CHECK_THAT(error_of([] { csv("a,b\ngrün,caf\xE9\n"); }),
             says(R"(t.csv:2: the byte "\xe9" is not UTF-8, though line 2)"));
  CHECK_THAT(error_of([] { csv("\xFF\xFEx\0\n\0\0\0"s); }), says("t.csv:2: this line holds a NUL"));
  CHECK_THAT(error_of([] { csv("\xFF\xFEx\0\r\0\0\xD8y\0"s); }), says("t.csv:2: the text is neither UTF-8 nor UTF-16"));
  CHECK_THAT(error_of([] { letor("1 qid:1 1:1\n1 qid:1 1:2\0 5\n"s); }), says("r.txt:2: this line holds a NUL"));
  CHECK(csv("a,b\n\x84"
            "Fu\xDF\x93,5 \x80\n")
            .column("a")
            .cells == Strings{"„Fuß“"});
  CHECK(csv("\xFE\xFF\0x\0\n\0\xD8"s).column("x").cells == Strings{"Ø"});
}

TEST_CASE("Answers stay beside their rows, wherever the empty ones are", "[files]") {
  std::mt19937 bits(6);
  for (int round = 0; round < 100; ++round) {
    const std::string separator(1, ",;\t|"[bits() % 4]);
    const Strings empty_rows{separator, " " + separator + " ", "\"\"" + separator + "\"\""};
    std::string text = "Title\n" + separator + "\nid" + separator + "kind\n";
    std::string expected = "answer\n";
    for (size_t id = 1 + bits() % 6; id > 0; --id) {
      for (size_t gaps = bits() % 3; gaps > 0; --gaps) {
        text += empty_rows[bits() % empty_rows.size()] + (bits() % 4 == 0 ? "\n\n" : "\n");
        expected += "\n";
      }
      text += std::to_string(id) + separator + "a\n";
      expected += std::to_string(id) + "\n";
    }
    CAPTURE(text);
    const TableWithGaps rows = read_csv_with_gaps(ScratchFolder().write("t.csv", text + separator + "\n"));
    CHECK(rows.column_as_csv("answer", csv(text).column("id").cells) == expected);
  }
  const TableWithGaps lone = read_csv_with_gaps(ScratchFolder().write("t.csv", "x\n1\n\n\"\"\n2\n\n"));
  CHECK(lone.column_as_csv("y", {"a", "b"}) == "y\na\n\n\nb\n");
  CHECK_THAT(error_of([&] { lone.column_as_csv("y", {"a"}); }), says("has 2 rows"));
}

TEST_CASE("Users' text stays text in a spreadsheet and on a terminal", "[files]") {
  const TableWithGaps one_row{csv("x\n1\n"), {}};
  const auto field = [&](const std::string& cell) { return one_row.column_as_csv("y", {cell}).substr(2); };
  for (const std::string cell : {"=1+1", "+A1", "-2+3", "@SUM(A1)", "＝1", "-inf"})
    CHECK(field(cell) == "'" + cell + "\n");
  for (const std::string cell : {"-2.5", "-1e-07", "a=b", "Øl"}) CHECK(field(cell) == cell + "\n");
  CHECK(field("\n=1") == "' =1\n");
  CHECK(field("a;=1") == "\"a;=1\"\n");
  CHECK(field("=\"a\"") == "\"'=\"\"a\"\"\"\n");
  CHECK(field("\x1B[2J\u009B\x7F") == "\\x1b[2J\\xc2\\x9b\\x7f\n");
  CHECK_THAT(error_of([] { read_csv("no\x1B[2J.csv"); }), says("no\\x1b[2J.csv: cannot be opened"));
  CHECK_THAT(error_of([] { read_csv(ScratchFolder().write("\a.csv", "a,b\n1\n")); }), says("\\x07.csv:2: the row"));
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
