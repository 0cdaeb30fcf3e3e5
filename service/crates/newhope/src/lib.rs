//! NewHope as a KEM: the reconciliation-based exchange of Alkim, Ducas, Pöppelmann and Schwabe,
//! byte for byte as their reference code has it.
//!
//! It is only passively secure, so a private key must serve one decapsulation.
//!
//! The arithmetic is written once, on rows of 16 coefficients, and compiled for each [`Backend`].
//! No branch, index or division involves a secret.

#[cfg(target_arch = "x86_64")]
mod avx2;
mod field;
mod formats;
mod kem;
mod lanes;
mod ntt;
mod poly;
mod reconcile;
mod sample;

pub use field::Q;
pub use formats::{Ciphertext, PrivateKey, PublicKey, SYMBOL_BYTES, Seed, Symbol, Unreduced};
use formats::{HINT_BYTES, POLY_BYTES};
use lanes::Portable;
use poly::Poly;

/// The instructions that do the arithmetic. All backends give the same bytes.
#[derive(Clone, Copy, Debug)]
pub struct Backend(Kind);

#[derive(Clone, Copy, Debug)]
enum Kind {
    Portable,
    #[cfg(target_arch = "x86_64")]
    Avx2(avx2::Detected),
}

macro_rules! dispatch {
    ($backend:ident.$function:ident($($argument:expr),*)) => {
        match $backend.0 {
            Kind::Portable => on_wiped_stack(|| kem::$function::<Portable>($($argument),*)),
            #[cfg(target_arch = "x86_64")]
            Kind::Avx2(detected) => on_wiped_stack(|| detected.$function($($argument),*)),
        }
    };
}

/// Runs `work` and then wipes the stack. Polynomials wipe themselves, but the compiler also spills
/// registers there.
fn on_wiped_stack<T>(work: impl FnOnce() -> T) -> T {
    /// Optimised for x86-64, the deepest operation takes under 17 KiB.
    const STACK_BYTES: usize = 24 << 10;
    #[inline(never)]
    fn in_own_frame<T>(work: impl FnOnce() -> T) -> T {
        work()
    }
    let result = in_own_frame(work);
    zeroize::zeroize_stack::<STACK_BYTES>();
    result
}

impl Backend {
    /// Plain Rust, for any processor.
    pub const PORTABLE: Self = Self(Kind::Portable);

    /// The fastest that this processor runs.
    pub fn detect() -> Self {
        #[cfg(target_arch = "x86_64")]
        if let Some(detected) = avx2::Detected::new() {
            return Self(Kind::Avx2(detected));
        }
        Self::PORTABLE
    }

    /// The name that people see.
    pub fn name(self) -> &'static str {
        match self.0 {
            Kind::Portable => "kempool-newhope (portable)",
            #[cfg(target_arch = "x86_64")]
            Kind::Avx2(_) => "kempool-newhope (AVX2)",
        }
    }

    /// Alice's first step.
    pub fn keygen(self, seed: &Seed, public_key: &mut PublicKey, private_key: &mut PrivateKey) {
        dispatch!(self.keygen(seed, public_key, private_key));
    }

    /// Bob's step. Fails as [`check_public_key`] does, and then writes nothing.
    pub fn encap(
        self,
        public_key: &PublicKey,
        coins: &Symbol,
        ciphertext: &mut Ciphertext,
        secret: &mut Symbol,
    ) -> Result<(), Unreduced> {
        dispatch!(self.encap(public_key, coins, ciphertext, secret))
    }

    /// Alice's last step. Fails as [`check_decap`] does, and then writes nothing.
    pub fn decap(
        self,
        private_key: &PrivateKey,
        ciphertext: &Ciphertext,
        secret: &mut Symbol,
    ) -> Result<(), Unreduced> {
        dispatch!(self.decap(private_key, ciphertext, secret))
    }
}

/// Finds what encapsulation would refuse.
pub fn check_public_key(key: &PublicKey) -> Result<(), Unreduced> {
    kem::read_public_key(key, &mut Poly::zero())
}

/// Checks a private key's coefficients, in the same time wherever a bad one is.
pub fn check_private_key(key: &PrivateKey) -> Result<(), Unreduced> {
    kem::read_private_key(key, &mut Poly::zero())
}

/// Finds what decapsulation would refuse.
pub fn check_decap(key: &PrivateKey, ciphertext: &Ciphertext) -> Result<(), Unreduced> {
    check_private_key(key)?;
    kem::read_ciphertext(ciphertext, &mut Poly::zero())
}

#[cfg(test)]
mod tests;
