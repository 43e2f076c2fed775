//! Under the `header` feature, writes the C header to OUT_DIR, where a test compares it with `include/visdev.h`.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    #[cfg(feature = "header")]
    write_header();
}

#[cfg(feature = "header")]
fn write_header() {
    println!("cargo::rerun-if-changed=src/ffi");
    println!("cargo::rerun-if-changed=cbindgen.toml");
    let config = cbindgen::Config::from_file("cbindgen.toml").expect("cbindgen.toml is valid");
    // Named one by one, since this is the header's order and since `with_crate` would run `cargo metadata`.
    let sources = ["status", "errors", "options", "list", "notes", "changes", "pick", "plan", "locality"];
    let mut builder = cbindgen::Builder::new();
    for name in sources {
        builder = builder.with_src(format!("src/ffi/{name}.rs"));
    }
    let out = std::path::PathBuf::from(std::env::var_os("OUT_DIR").expect("Cargo sets OUT_DIR"));
    builder.with_config(config).generate().expect("the C ABI can be written as C").write_to_file(out.join("visdev.h"));
}
