use kempool_abi::mlkem::variant;

use crate::{Algorithm, InputError, Standing, hybrid, leda, mceliece, mlkem, newhope, quoted};

/// Every algorithm, in the order that people see them.
pub static ALGORITHMS: [Algorithm; 27] = [
    Algorithm {
        name: "ML-KEM-512",
        oid: Some("2.16.840.1.101.3.4.4.1"),
        standing: Standing::Standard,
        single_use: false,
        note: "FIPS 203, security category 1",
        sizes: mlkem::sizes(2, 10, 4),
        software: &mlkem::MlKem512,
        hardware: &mlkem::hardware(variant::ML_KEM_512),
    },
    Algorithm {
        name: "ML-KEM-768",
        oid: Some("2.16.840.1.101.3.4.4.2"),
        standing: Standing::Standard,
        single_use: false,
        note: "FIPS 203, security category 3; the recommended default",
        sizes: mlkem::sizes(3, 10, 4),
        software: &mlkem::MlKem768,
        hardware: &mlkem::hardware(variant::ML_KEM_768),
    },
    Algorithm {
        name: "ML-KEM-1024",
        oid: Some("2.16.840.1.101.3.4.4.3"),
        standing: Standing::Standard,
        single_use: false,
        note: "FIPS 203, security category 5",
        sizes: mlkem::sizes(4, 11, 5),
        software: &mlkem::MlKem1024,
        hardware: &mlkem::hardware(variant::ML_KEM_1024),
    },
    mceliece::row(0),
    mceliece::row(1),
    mceliece::row(2),
    mceliece::row(3),
    mceliece::row(4),
    mceliece::row(5),
    mceliece::row(6),
    mceliece::row(7),
    mceliece::row(8),
    mceliece::row(9),
    hybrid::x25519_mlkem768(),
    hybrid::p256_mlkem768(),
    hybrid::p384_mlkem1024(),
    hybrid::x_wing(),
    newhope::ROW,
    leda::row(0),
    leda::row(1),
    leda::row(2),
    leda::row(3),
    leda::row(4),
    leda::row(5),
    leda::row(6),
    leda::row(7),
    leda::row(8),
];

/// No name or OID is longer, so longer text is not searched.
const MAX_NAME_BYTES: usize = 128;

/// Looks up an OID, or a name without regard to case, `-` or `_`.
pub fn find(name: &str) -> Result<&'static Algorithm, InputError> {
    if name.len() <= MAX_NAME_BYTES {
        let exact = ALGORITHMS
            .iter()
            .find(|row| row.name == name || row.oid == Some(name));
        let loose = || {
            // HPKE's and age's name for it.
            let is_alias = letters(name).eq(letters("MLKEM768-X25519"));
            let name = if is_alias { "X-Wing" } else { name };
            ALGORITHMS
                .iter()
                .find(|row| letters(row.name).eq(letters(name)))
        };
        if let Some(algorithm) = exact.or_else(loose) {
            return Ok(algorithm);
        }
        if name.to_ascii_lowercase().contains("kyber") {
            return Err(InputError::Kyber(quoted(name)));
        }
    }
    Err(InputError::UnknownAlgorithm(quoted(name)))
}

fn letters(name: &str) -> impl Iterator<Item = u8> {
    name.bytes()
        .filter(|byte| !matches!(byte, b'-' | b'_'))
        .map(|byte| byte.to_ascii_lowercase())
}
