//! Looks for a static unwinder for the tool. Under the `header` feature, also writes the C header to OUT_DIR, where a
//! test compares it with `include/visdev.h`.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-check-cfg=cfg(has_gcc_eh)");
    if cfg!(feature = "cli") && has_gcc_eh() {
        println!("cargo::rustc-cfg=has_gcc_eh");
    }
    #[cfg(feature = "header")]
    write_header();
}

/// Whether the linker is the system's `cc`, and has GCC's unwinder as an archive. Cross linkers such as zig's do not.
fn has_gcc_eh() -> bool {
    let is_native =
        std::env::var_os("RUSTC_LINKER").is_none() && std::env::var_os("TARGET") == std::env::var_os("HOST");
    let search = || std::process::Command::new("cc").arg("-print-file-name=libgcc_eh.a").output();
    is_native && search().is_ok_and(|found| found.stdout.starts_with(b"/"))
}

#[cfg(feature = "header")]
fn write_header() {
    println!("cargo::rerun-if-changed=src/ffi");
    println!("cargo::rerun-if-changed=cbindgen.toml");
    let config = cbindgen::Config::from_file("cbindgen.toml").expect("cbindgen.toml is valid");
    // Named one by one, since this is the header's order and since `with_crate` would run `cargo metadata`.
    let sources = ["status", "options", "list", "notes", "changes", "pick", "locality"];
    let builder =
        sources.iter().fold(cbindgen::Builder::new(), |builder, name| builder.with_src(format!("src/ffi/{name}.rs")));
    let out = std::path::PathBuf::from(std::env::var_os("OUT_DIR").expect("Cargo sets OUT_DIR"));
    builder.with_config(config).generate().expect("the C ABI can be written as C").write_to_file(out.join("visdev.h"));
}
