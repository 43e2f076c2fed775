//! Under the `header` feature, writes the C headers `visdev.h` and `visdev_dlopen.h` to OUT_DIR, where a test compares
//! them with those in `include/`. Both come from the exports in `src/ffi`, and from the templates beside them.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    #[cfg(feature = "header")]
    headers::write();
}

#[cfg(feature = "header")]
mod headers {
    /// The title of each section of the header, with its file in `src/ffi`, in the order in which programs use them.
    const SECTIONS: [(&str, &str); 12] = [
        ("Opening a list", "list"),
        ("Errors, and the version", "status"),
        ("Devices", "devices"),
        ("A rank's pick", "pick"),
        ("The plan of a node's ranks", "plan"),
        ("Topology strings", "strings"),
        ("Notes", "notes"),
        ("Options", "options"),
        ("Finding a device", "lookup"),
        ("Links between devices, NICs and distances", "topology"),
        ("Changes to the environment", "changes"),
        ("For layers on top, such as visdev_mpi.h", "exchange"),
    ];

    pub fn write() {
        println!("cargo::rerun-if-changed=src/ffi");
        let sections = SECTIONS.map(section).join("\n");
        let code = sections.lines().filter(|line| !line.starts_with("//"));
        let (constants, prototypes): (Vec<&str>, Vec<&str>) = code.partition(|line| line.starts_with("#define"));
        let functions: Vec<String> = prototypes.join(" ").split_inclusive(';').filter_map(table_row).collect();

        let templates = [
            ("visdev.h", include_str!("src/ffi/visdev.h.in")),
            ("visdev_dlopen.h", include_str!("src/ffi/visdev_dlopen.h.in")),
        ];
        for (name, template) in templates {
            let header = template
                .replace("@TYPES@", include_str!("src/ffi/types.h.in"))
                .replace("@MAJOR@", env!("CARGO_PKG_VERSION_MAJOR"))
                .replace("@MINOR@", env!("CARGO_PKG_VERSION_MINOR"))
                .replace("@PATCH@", env!("CARGO_PKG_VERSION_PATCH"))
                .replace("@SECTIONS@", &sections)
                .replace("@CONSTANTS@", &(constants.join("\n") + "\n"))
                .replace("@FUNCTIONS@", &functions.join(" \\\n"))
                .replace("@TABLE@", &format!("visdev_table_{}_", functions.len()));
            let out = std::path::PathBuf::from(std::env::var_os("OUT_DIR").expect("Cargo sets OUT_DIR"));
            std::fs::write(out.join(name), header).expect("OUT_DIR can be written");
        }
    }

    /// cbindgen has no sections, so it is run once for each.
    fn section((title, file): (&str, &str)) -> String {
        let config = cbindgen::Config::from_file("src/ffi/cbindgen.toml").expect("cbindgen.toml is valid");
        let builder = cbindgen::Builder::new().with_config(config).with_src(format!("src/ffi/{file}.rs"));
        let mut text = Vec::new();
        builder.generate().expect("the C ABI can be written as C").write(&mut text);
        format!("// {:=<117}\n\n{}\n", format!("==== {title} "), String::from_utf8_lossy(&text).trim())
    }

    /// Turns `int visdev_count(const visdev_list *list);` into its row of `VISDEV_FUNCTIONS_` in visdev_dlopen.h:
    /// `VALUE(int, visdev_count, (const visdev_list *list), (list), VISDEV_ERROR_UNSUPPORTED)`.
    fn table_row(prototype: &str) -> Option<String> {
        let prototype = prototype.split_whitespace().collect::<Vec<_>>().join(" ");
        let (head, parameters) = prototype.strip_suffix(");")?.split_once('(')?;
        let last_word = |declaration: &str| declaration.rsplit([' ', '*']).next().unwrap_or_default().to_owned();
        let name = last_word(head);
        let result = head.strip_suffix(&name)?.trim_end();
        let arguments: Vec<String> = parameters.split(',').map(last_word).filter(|word| word != "void").collect();
        let call = format!("{name}, ({parameters}), ({})", arguments.join(", "));
        let unloaded = match (result, name.as_str()) {
            ("void", _) => return Some(format!("    VOID({call})")),
            (_, "visdev_last_error") => "visdev_unloaded_last_error_()",
            (_, "visdev_set_error") => "visdev_unloaded_set_error_(status, sentence)",
            _ if arguments.iter().any(|argument| argument == "out") => "visdev_unloaded_out_(out)",
            ("int", _) => "VISDEV_ERROR_UNSUPPORTED",
            _ => "NULL",
        };
        Some(format!("    VALUE({result}, {call}, {unloaded})"))
    }
}
