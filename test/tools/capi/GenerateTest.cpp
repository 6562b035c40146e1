// States and generators through the C++ API.

#include "tenweld/compiler.hpp"

#include <gmock/gmock.h>

#include <unistd.h>

#include <fstream>
#include <future>

namespace tenweld {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;
using Tokens = std::vector<int64_t>;

/// Its likeliest token is the sum of all tokens so far, modulo 7.
constexpr const char *summing = R"(
tw.graph(%input_ids: i64[batch, length], %past: i64[batch, before]) {
  %all = tw.concat %past, %input_ids along 1
    : i64[batch, before], i64[batch, length] -> i64[batch, before + length]
  %sum = tw.reduce add %all over [1] : i64[batch, before + length] -> i64[batch, 1]
  %seven = tw.constant i64[] = 7
  %rest = tw.map rem %sum, %seven : i64[batch, 1], i64[] -> i64[batch, 1]
  %words = tw.constant i64[7] = [0, 1, 2, 3, 4, 5, 6]
  %is = tw.map eq %rest, %words : i64[batch, 1], i64[7] -> bool[batch, 7]
  %logits = tw.map cast %is : bool[batch, 7] -> f32[batch, 7]
  tw.output ["logits", "present"] %logits, %all : f32[batch, 7], i64[batch, before + length]
})";

class Generating : public testing::Test {
protected:
  Generating() {
    std::filesystem::create_directories(folder);
    std::ofstream(source) << summing;
  }
  ~Generating() override { std::filesystem::remove_all(folder); }

  std::filesystem::path folder = testing::TempDir() + "tenweld-gen-" + std::to_string(::getpid());
  std::filesystem::path source = folder / "model.mlir";
};

std::vector<Tokens> finish(Generation generation) {
  std::vector<Tokens> sequences(generation.tokens().size());
  while (generation.next())
    for (size_t row = 0; row < sequences.size(); ++row)
      if (generation.tokens()[row] >= 0)
        sequences[row].push_back(generation.tokens()[row]);
  return sequences;
}

int64_t feed(const State &state, const Tokens &tokens) {
  Outputs outputs = state.run({{"input_ids", tokens, {1, std::ssize(tokens)}}});
  std::span logits = outputs["logits"].elements<float>();
  return std::ranges::max_element(logits) - logits.begin();
}

TEST_F(Generating, AStateIsCopiedCutAndReset) {
  save(compile(source), folder / "model.twm");
  Model model = load(folder / "model.twm");
  State state(model, {{"past", "present"}});
  EXPECT_EQ(feed(state, {1, 2}), 3);
  State fork = state; // NOLINT(performance-unnecessary-copy-initialization): runs change it.
  EXPECT_EQ(feed(state, {3}), 6);
  EXPECT_EQ(feed(fork, {1}), 4);
  EXPECT_THROW(state.run({}), Error);
  Tensor past = state.value("past");
  EXPECT_THAT(past.elements<int64_t>(), ElementsAre(1, 2, 3));
  state.truncate(1);
  EXPECT_EQ(feed(state, {4}), 5);
  state.reset();
  EXPECT_EQ(feed(state, {2}), 2);
}

TEST_F(Generating, GivesEachPromptItsTokens) {
  Generator generator = compileGenerator(source);
  EXPECT_THAT(finish(generator.start({{1}, {1, 2}}, {.maxNewTokens = 4})),
              ElementsAre(Tokens{1, 2, 4, 1}, Tokens{3, 6, 5, 3}));
  EXPECT_THAT(finish(generator.start({{1}, {1, 2}}, {.maxNewTokens = 4, .stopTokens = Tokens{4}})),
              ElementsAre(Tokens{1, 2}, Tokens{3, 6, 5, 3}));
  EXPECT_THAT([&] { generator.start({Tokens{7}}); }, ThrowsMessage<Error>(HasSubstr("token 7")));
}

TEST_F(Generating, ThreadsShareAGeneratorOfALoadedModel) {
  save(compile(source, {.generates = true}), folder / "model.twm");
  Model model = load(folder / "model.twm");
  tw_generator_parts parts{};
  parts.decoder = model.get();
  Generator generator(parts);
  auto hundredth = [&](int64_t first) {
    return finish(generator.start({Tokens{first}}, {.maxNewTokens = 100})).front().back();
  };
  std::future<int64_t> other = std::async(std::launch::async, hundredth, 3);
  EXPECT_EQ(hundredth(1), 1); // The sum doubles at each step, so it repeats after three.
  EXPECT_EQ(other.get(), 3);
}

} // namespace
} // namespace tenweld
