/// Defines an enum whose variants have stable names, for replies and metric labels.
macro_rules! named {
    ($(#[$doc:meta])* $visibility:vis $enum:ident {
        $($(#[$variant_doc:meta])* $variant:ident = $name:literal,)*
    }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        $visibility enum $enum { $($(#[$variant_doc])* $variant),* }

        impl $enum {
            /// Every variant's name, in the order of their discriminants.
            $visibility const NAMES: &[&str] = &[$($name),*];

            /// This variant's stable name.
            $visibility fn name(self) -> &'static str {
                Self::NAMES[self as usize]
            }
        }
    };
}
pub(crate) use named;
