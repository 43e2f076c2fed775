//! What the errors of `cuInit` mean, and their cures.

use super::VERSION;
use crate::files::Reader;
use crate::text::escaped;

pub(super) fn explain(reader: &mut Reader, function: &str, status: i32) -> Option<String> {
    if function != "cuInit" {
        return None;
    }
    let mut module = || match reader.text(VERSION) {
        Ok(version) => format!("the kernel module, which is {}", escaped(version)),
        Err(_) => "the kernel module".into(),
    };
    let meaning = match status {
        2 => "memory ran out; raise the limit on virtual memory, as by `ulimit -v unlimited`",
        3 => "the driver could not set a GPU up; look for NVRM in dmesg",
        34 => "this libcuda is the toolkit's stub, which is only for linking; take `stubs` out of LD_LIBRARY_PATH",
        46 => "the GPUs are busy, or their compute mode forbids their use; see `nvidia-smi -q -d COMPUTE`",
        304 => "a system call failed; a sandbox or a seccomp filter may forbid it",
        802 => {
            "the NVSwitch fabric is not ready; have root start the service nvidia-fabricmanager, of the driver's own \
             version"
        }
        803 => {
            return Some(format!(
                "libcuda does not fit {}; reboot if the driver was updated, or take the other libcuda, as in a \
                 `compat` folder, off the library path",
                module()
            ));
        }
        804 => {
            return Some(format!(
                "libcuda is newer than {}, and this GPU has no forward compatibility; reboot if the driver was \
                 updated, or take the `compat` folder off the library path",
                module()
            ));
        }
        805..=807 => "the MPS server cannot be reached; read the daemon's log, or quit the daemon",
        999 => "the driver is in a bad state, as after a suspend; have root reload nvidia_uvm, and look in dmesg",
        _ => return None,
    };
    Some(meaning.into())
}
