// SPDX-License-Identifier: Apache-2.0
// Sizes in Classic McEliece. A word has 64 bits.
package mceliece_pkg;

  // The values of the parameter `Decoder`.
  localparam int unsigned Patterson = 1;  // 0 is the inversionless Berlekamp-Massey decoder

  function automatic int unsigned ceil_div(int unsigned total, int unsigned part);
    return (total + part - 1) / part;
  endfunction

  function automatic int unsigned bytes_of(int unsigned bits);
    return ceil_div(bits, 8);
  endfunction

  function automatic int unsigned words_of(int unsigned bits);
    return ceil_div(bits, 64);
  endfunction

  function automatic int unsigned index_bits(int unsigned count);
    return count > 1 ? $clog2(count) : 1;
  endfunction

  function automatic int unsigned control_bits(int unsigned m);
    return (2 * m - 1) << (m - 1);
  endfunction

  // A decap job's input: the ciphertext, g, the columns, the control bits and s.
  function automatic int unsigned decap_words(int unsigned m, int unsigned t, int unsigned n);
    return words_of(m * t) + words_of(16 * t) + words_of(32 * m * t) + words_of(control_bits(m)) +
        words_of(n);
  endfunction

  // The bits of word `index` that lie within a vector of so many bits.
  function automatic logic [63:0] word_mask(int unsigned bits, int unsigned index);
    return index < bits / 64 ? '1 : index == bits / 64 ? ~(64'('1) << bits % 64) : '0;
  endfunction

endpackage
