//! Under the `header` feature, writes the C header to OUT_DIR, where a test compares it with `include/visdev.h`.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    #[cfg(feature = "header")]
    write_header();
}

#[cfg(feature = "header")]
fn write_header() {
    /// Each with its files in `src/ffi`.
    const SECTIONS: [(&str, &[&str]); 12] = [
        ("Opening a list", &["list"]),
        ("Devices", &["devices"]),
        ("Errors, and the version", &["status"]),
        ("Options", &["options"]),
        ("Notes", &["notes"]),
        ("Finding a device", &["lookup"]),
        ("Topology strings", &["strings"]),
        ("Changes to the environment", &["changes"]),
        ("A rank's pick, and its binding", &["pick"]),
        ("The plan of a node's ranks", &["plan"]),
        ("NICs and distances", &["locality"]),
        ("Links between devices", &["links"]),
    ];
    println!("cargo::rerun-if-changed=src/ffi");
    println!("cargo::rerun-if-changed=cbindgen.toml");
    let config = cbindgen::Config::from_file("cbindgen.toml").expect("cbindgen.toml is valid");
    // cbindgen has no sections, so it is run once for each.
    let section = |(title, files): (&str, &[&str])| {
        let builder = cbindgen::Builder::new().with_config(config.clone());
        let builder = files.iter().fold(builder, |builder, name| builder.with_src(format!("src/ffi/{name}.rs")));
        let mut text = Vec::new();
        builder.generate().expect("the C ABI can be written as C").write(&mut text);
        format!("// {:=<117}\n\n{}\n", format!("==== {title} "), String::from_utf8_lossy(&text).trim())
    };
    let header = include_str!("src/ffi/visdev.h.in")
        .replace("@MAJOR@", env!("CARGO_PKG_VERSION_MAJOR"))
        .replace("@MINOR@", env!("CARGO_PKG_VERSION_MINOR"))
        .replace("@PATCH@", env!("CARGO_PKG_VERSION_PATCH"))
        .replace("@SECTIONS@", &SECTIONS.map(section).join("\n"));
    let out = std::path::PathBuf::from(std::env::var_os("OUT_DIR").expect("Cargo sets OUT_DIR"));
    std::fs::write(out.join("visdev.h"), header).expect("OUT_DIR can be written");
}
