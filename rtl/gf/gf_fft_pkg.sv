// SPDX-License-Identifier: Apache-2.0
// The constants of the additive FFT.
//
// Point p is the sum of v_i = z^(m-1-i) over the set bits i of p. The polynomial s_k vanishes on
// the first 2^k points, so s_0 = x and s_(k+1) = s_k (s_k + s_k(v_k)). It is linear over GF(2): its
// only terms are those in x^(2^j), for j up to k.
package gf_fft_pkg;
  import gf_pkg::*;

  typedef gf_t [MaxM-1:0] row_t;

  // Element i is s_k(v_i).
  function automatic row_t values(int unsigned m, int unsigned k);
    row_t row = '0;
    for (int unsigned i = 0; i < m; i++) row[i] = gf_t'(1) << (m - 1 - i);
    for (int unsigned level = 0; level < k; level++) begin
      gf_t pivot = row[level];
      for (int unsigned i = 0; i < m; i++) row[i] = mul(m, row[i], row[i] ^ pivot);
    end
    return row;
  endfunction

  // s_k(v_k).
  function automatic gf_t norm(int unsigned m, int unsigned k);
    row_t row = values(m, k);
    return row[k];
  endfunction

  // Element i is s_k(v_i) / s_k(v_k).
  function automatic row_t twiddles(int unsigned m, int unsigned k);
    row_t row = values(m, k);
    gf_t  scale = inverse(m, row[k]);
    for (int unsigned i = 0; i < m; i++) row[i] = mul(m, row[i], scale);
    return row;
  endfunction

  // Element j is the coefficient of x^(2^j) in s_k.
  function automatic row_t terms(int unsigned m, int unsigned k);
    row_t row = row_t'(1);
    for (int unsigned level = 0; level < k; level++) begin
      gf_t pivot = norm(m, level);
      gf_t lower = '0;
      for (int unsigned j = 0; j <= level + 1; j++) begin
        gf_t term = row[j];
        row[j] = mul(m, lower, lower) ^ mul(m, pivot, term);
        lower  = term;
      end
    end
    return row;
  endfunction

endpackage
