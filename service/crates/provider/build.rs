//! Keeps the library mapped when OpenSSL unloads it, as OpenSSL keeps our callbacks for connections.

fn main() {
    println!("cargo::rustc-link-arg-examples=-Wl,-z,nodelete");
    println!("cargo::rerun-if-changed=build.rs");
}
