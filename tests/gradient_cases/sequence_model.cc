#include "tests/gradient_cases/cases.h"

namespace plait {

GradientCases SequenceModelGradientCases() {
  GradientCases cases;
  cases.programs = {
      "x: T[3,2,2], w: T[1,2,2], r: T[1,2,2], b: T[1,4]; y = RNN(x, w, r, b)",
      ("x: T[2,3,2], w: T[2,6,2], r: T[2,6,2], b: T[2,12], h: T[2,2,2]; "
       "y = GRU(x, w, r, b, i32[2]{3, 1}, h) {direction=\"bidirectional\", layout=1}"),
      ("x: T[3,2,2], w: T[1,6,2], r: T[1,6,2], b: T[1,12]; "
       "a, y = GRU(x, w, r, b) {linear_before_reset=1}"),
      ("x: T[3,2,2], w: T[1,8,2], r: T[1,8,2], b: T[1,16], h: T[1,2,2], c: T[1,2,2], v: T[1,6]; "
       "a, d, e = LSTM(x, w, r, b, _, h, c, v) {direction=\"reverse\"}; y = Sum(a, d, e)"),
      "q: T[1,4,2,3], k: T[1,2,3,3], v: T[1,2,3,2], m: T[2,3]; y = Attention(q, k, v, m)",
      ("q: T[2,3,4], k: T[2,3,2], v: T[2,3,2]; y = Attention(q, k, v, _, _, _, [1, 3]) "
       "{q_num_heads=2, kv_num_heads=1, is_causal=1, softcap=2.0}"),
      ("q: T[1,2,2,2], k: T[1,2,2,2], v: T[1,2,2,2], a: T[1,2,1,2], b: T[1,2,1,2]; "
       "y = Attention(q, k, v, _, a, b) {is_causal=1}"),
      ("x: T[2,2,3,6], c: T[2,3,2], s: T[2,3,2]; y = RotaryEmbedding(x, c, s) "
       "{rotary_embedding_dim=4}"),
      ("x: T[1,3,8], c: T[4,2], s: T[4,2]; "
       "y = RotaryEmbedding(x, c, s, i64[1,3]{3, 0, 3}) {num_heads=2, interleaved=1}"),
      "x: T[2,2,3,2], u: T[2,2,2,2]; y = TensorScatter(x, u, [2, 0]) {mode=\"circular\"}",
      ("x: T[2,3,4], w: T[3,1,3], b: T[3], s: T[2,3,2]; "
       "y, t = CausalConvWithState(x, w, b, s) {activation=\"silu\"}"),
      ("q: T[2,3,4], k: T[2,3,2], v: T[2,3,3], s: T[2,1,2,3], g: T[2,3,1], b: T[2,3,1]; "
       "y, t = LinearAttention(q, k, v, s, g, b) {q_num_heads=2, kv_num_heads=1}"),
  };
  return cases;
}

}  // namespace plait
