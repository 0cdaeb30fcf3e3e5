// SPDX-License-Identifier: Apache-2.0
// The fields GF(2^m), for m from 2 to 13. Bit i of an element is its coefficient of z^i.
//
// Each field is defined by the numerically smallest irreducible polynomial of its degree. Those of
// Classic McEliece are among them: z^12 + z^3 + 1 and z^13 + z^4 + z^3 + z + 1.
//
// `m` must be a constant, and elements are zero from bit m up. With one constant operand, `mul`
// synthesises to a linear map; for two variables, gf_mul is smaller.
package gf_pkg;

  localparam int unsigned MaxM = 13;

  typedef logic [MaxM-1:0] gf_t;

  // Element m is z^m in GF(2^m), from m = 13 down. There is no field for the last two.
  localparam gf_t [MaxM:0] Tails = {
    13'h1b, 13'h9, 13'h5, 13'h9, 13'h3, 13'h1b, 13'h3, 13'h3, 13'h5, 13'h3, 13'h3, 13'h3,
    13'h0, 13'h0
  };

  function automatic gf_t times_z(int unsigned m, gf_t a);
    return ((a << 1) & ~(gf_t'('1) << m)) ^ (Tails[m] & {MaxM{a[m-1]}});
  endfunction

  function automatic gf_t mul(int unsigned m, gf_t a, gf_t b);
    gf_t product = '0;
    for (int unsigned i = 0; i < m; i++) begin
      product ^= a & {MaxM{b[i]}};
      a = times_z(m, a);
    end
    return product;
  endfunction

  // A linear map, unlike mul(m, a, a).
  function automatic gf_t square(int unsigned m, gf_t a);
    gf_t result = '0;
    for (int i = int'(m) - 1; i >= 0; i--) result = times_z(m, times_z(m, result)) ^ gf_t'(a[i]);
    return result;
  endfunction

  // For constants: the square root of z.
  function automatic gf_t root_of_z(int unsigned m);
    gf_t result = 2;
    for (int unsigned i = 1; i < m; i++) result = square(m, result);
    return result;
  endfunction

  // For constants: a^(2^m - 2).
  function automatic gf_t inverse(int unsigned m, gf_t a);
    gf_t product = 1;
    for (int unsigned i = 1; i < m; i++) begin
      a = mul(m, a, a);
      product = mul(m, product, a);
    end
    return product;
  endfunction

endpackage
