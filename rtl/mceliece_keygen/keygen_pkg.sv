// SPDX-License-Identifier: Apache-2.0
// Sizes that several blocks of the key generator must agree on.
package keygen_pkg;

  typedef logic [11:0] wipe_addr_t;

  // What a step does with a column of the Goppa matrix. See keygen_goppa_lanes.
  typedef enum logic [2:0] {
    GoppaIdle,
    GoppaHold,
    GoppaPick,
    GoppaEnter,
    GoppaHorner,
    GoppaEliminate
  } goppa_op_e;

  function automatic int unsigned ceil_div(int unsigned a, int unsigned b);
    return (a + b - 1) / b;
  endfunction

  function automatic int unsigned larger(int unsigned a, int unsigned b);
    return a > b ? a : b;
  endfunction

  // Bits in a counter from 0 to count - 1.
  function automatic int unsigned index_bits(int unsigned count);
    return larger(1, $clog2(count));
  endfunction

  // RAM words in a column of the Goppa matrix. Three cycles pass before a sum can be read again.
  function automatic int unsigned goppa_chunks(int unsigned t, int unsigned lanes);
    return larger(3, ceil_div(t, lanes));
  endfunction

  // Every standard n is a multiple of 16. Any other has its s rounded up to one.
  function automatic int unsigned s_bytes(int unsigned n);
    return 2 * ceil_div(n, 16);
  endfunction

  function automatic int unsigned public_key_bytes(int unsigned m, int unsigned t, int unsigned n);
    return m * t * ceil_div(n - m * t, 8);
  endfunction

  // The header, the public key, g, the ordering, the seed and s. The pivots are a word more.
  function automatic int unsigned output_words(int unsigned m, int unsigned t, int unsigned n);
    return 1 + ceil_div(public_key_bytes(m, t, n), 8) + ceil_div(t, 4) + ceil_div(1 << m, 4) + 4 +
        ceil_div(s_bytes(n), 8);
  endfunction

endpackage
