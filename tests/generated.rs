//! Tests that the committed C headers and SVG pictures match what their generators produce. `make generated` rewrites
//! the files.

use std::path::Path;
use std::process::Command;

/// Asserts that the file at `path` holds `generated`. If `VISDEV_REGENERATE` is set, rewrites the file first.
fn compare(path: &str, generated: &[u8]) {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(path);
    if std::env::var_os("VISDEV_REGENERATE").is_some() {
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&path, generated).unwrap();
    }
    assert!(
        std::fs::read(&path).is_ok_and(|committed| committed == generated),
        "{} is stale: run `make generated`",
        path.display()
    );
}

#[test]
#[cfg_attr(not(feature = "header"), ignore = "needs --features header")]
fn the_headers() {
    for name in ["visdev.h", "visdev_dlopen.h"] {
        compare(&format!("include/{name}"), &std::fs::read(Path::new(env!("OUT_DIR")).join(name)).unwrap());
    }
}

#[test]
fn the_pictures() {
    let pictures = [
        ("topo", "topo --node example:amd", Some("0,1,3,4,5,6,7")),
        ("plan", "plan --node example:nvidia --ranks 5 --share --cpus 0-7;8-15;16-23;32-39;24-31", None),
    ];
    for (name, arguments, mask) in pictures {
        let mut visdev = Command::new(env!("CARGO_BIN_EXE_visdev"));
        visdev
            .args(arguments.split(' '))
            .arg("--svg")
            .env_clear()
            .envs(mask.map(|mask| ("ROCR_VISIBLE_DEVICES", mask)));
        let output = visdev.output().unwrap();
        assert!(output.status.success(), "{arguments}: {}", String::from_utf8_lossy(&output.stderr));
        compare(&format!("docs/{name}.svg"), &output.stdout);
    }
}
