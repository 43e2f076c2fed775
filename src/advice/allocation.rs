//! The GPUs that a job was given, where its process can open more than those.
//!
//! Without a device cgroup, only the mask keeps a job on its own GPUs. If a script unsets or overwrites the mask, the
//! scheduler's other variables still name them. For example, with `SLURM_STEP_GPUS=4,5` and no mask, the list has all eight
//! GPUs, but placement keeps to GPUs 4 and 5, and `explain` offers `CUDA_VISIBLE_DEVICES=4,5` as the fix.

use crate::backend::{self, Context, sycl};
use crate::mask::MaskRequest;
use crate::model::{Access, Certainty, Change, Code, DeviceInfo, Env, Error, Note, Result, Uuid};
use crate::text::{count_of, parse_decimal, quoted};

/// The step's GPUs, and the job's.
pub(crate) const SLURM_LISTS: [&str; 2] = ["SLURM_STEP_GPUS", "SLURM_JOB_GPUS"];
pub(crate) const SLURM_GPU_COUNT: &str = "SLURM_GPUS_ON_NODE";
/// The node that Slurm's variables describe. A query keeps this variable only if that is another node.
pub(crate) const SLURM_OTHER_NODE: &str = "SLURMD_NODENAME";

/// Drops `SLURMD_NODENAME` if it names this `host`. A launcher such as Open MPI passes it on to other nodes.
pub(crate) fn forget_own_node_name(env: &mut Env, host: fn() -> Vec<u8>) {
    let short = |name: &[u8]| name.split(|&byte| byte == b'.').next().unwrap_or_default().to_ascii_lowercase();
    if env.get(SLURM_OTHER_NODE).is_some_and(|name| name.is_empty() || short(name) == short(&host())) {
        env.retain(|name| name != SLURM_OTHER_NODE);
    }
}

pub(crate) struct Allocation {
    /// The variable that names the GPUs.
    pub variable: &'static str,
    pub devices: Vec<DeviceInfo>,
    /// Makes the list show just these GPUs.
    fix: Option<Change>,
}

impl Allocation {
    /// `None` if nothing names the job's GPUs, or if there is no need to keep to them.
    pub(crate) fn read(context: Context) -> Result<Option<Self>> {
        Self::of_container(context).map_or_else(|| Self::of_slurm(context), |allocation| Ok(Some(allocation)))
    }

    /// A privileged container can open every GPU, whatever it was granted.
    fn of_container(context: Context) -> Option<Self> {
        let Context { env, prediction, runtime, .. } = context;
        let variable = context.backend.container_variable?;
        let value = env.get(variable)?;
        let named = |entry: &str| {
            let (uuid, index) = (Uuid::parse(entry.trim()), parse_decimal::<u32>(entry.trim()));
            let is_named = |device: &&DeviceInfo| {
                uuid.is_some() && device.uuid == uuid || index.is_some() && device.index == index
            };
            prediction.unmasked.iter().chain(&prediction.visible).find(is_named)
        };
        // Words such as `all`, and the names of other tools' devices, name no GPU here.
        let mut devices: Vec<&DeviceInfo> =
            String::from_utf8_lossy(value).split(',').map(named).collect::<Option<_>>()?;
        devices.dedup();
        let mask = MaskRequest {
            runtime,
            devices,
            prefers_uuids: true,
            layer: None,
            is_binding: false,
            probed: None,
            trusts_numbers: context.node.are_gpus_known(),
            are_masks_stale: false,
        };
        let fix = super::normal_form(context, &mask).ok();
        Some(Self { variable, devices: mask.devices.into_iter().cloned().collect(), fix })
    }

    /// Slurm's numbers mean what they would mean in the mask that Slurm sets.
    fn of_slurm(context: Context) -> Result<Option<Self>> {
        let Context { env, prediction, node, runtime, .. } = context;
        let Some(mask) = context.backend.main_mask.filter(|_| may_be_outside_slurms_gpus(context)) else {
            return Ok(None);
        };
        let mut lists = Vec::new();
        for variable in SLURM_LISTS {
            let Some(entries) = slurm_list(env, variable)? else { continue };
            // With `--ntasks-per-gpu`, every task is told the first task's GPUs. Such a list says nothing against
            // a mask that fits the step.
            let is_first_tasks = |of_step| entries.len() < of_step && prediction.visible.len() <= of_step;
            if slurm_gpu_count(env).is_some_and(is_first_tasks) {
                return Ok(None);
            }
            let masks = context.backend.masks.iter().map(|other| other.name);
            let fix = Change::default()
                .without(masks.filter(|&other| other != mask && env.has(other)))
                .with(mask, entries.join(","));
            let mut under_fix = env.changed(&fix);
            // SYCL's selector only chooses among the job's GPUs, so it must not narrow them.
            under_fix.retain(|name| name != sycl::SYCL_SELECTOR);
            let named = backend::predict(node, runtime, &under_fix);
            let is_known = named.certainty(node) != Certainty::Unknown && named.visible.len() == entries.len();
            let allocation = Self { variable, devices: named.visible, fix: Some(fix) };
            // The variables may be inherited from another job, or may name one task's GPUs for a whole launcher.
            if !is_known || prediction.visible.iter().all(|device| allocation.contains(device)) {
                return Ok(None);
            }
            lists.push(allocation);
        }
        Ok(lists.into_iter().next())
    }

    /// Whether the device is one of the job's, or a part of one.
    pub(crate) fn contains(&self, device: &DeviceInfo) -> bool {
        self.devices.iter().any(|own| match own.pci {
            Some(_) if !own.is_mig_instance() => {
                own.pci == device.pci && own.part.is_none_or(|part| device.part == Some(part))
            }
            _ => own.uuid == device.uuid,
        })
    }
}

/// Whether Slurm's variables describe this node, and no device cgroup or container keeps the process to its GPUs.
pub(crate) fn may_be_outside_slurms_gpus(Context { env, node, .. }: Context) -> bool {
    !env.has(SLURM_OTHER_NODE) && node.gpus.iter().all(|gpu| matches!(gpu.access, Access::Granted | Access::Excluded))
}

/// The number of GPUs that the step has on this node.
pub(crate) fn slurm_gpu_count(env: &Env) -> Option<usize> {
    parse_decimal(String::from_utf8_lossy(env.get(SLURM_GPU_COUNT)?).trim()).filter(|&gpus| gpus > 0)
}

/// The numbers or the UUIDs in one of Slurm's lists. `None` if the variable is unset or empty.
fn slurm_list(env: &Env, variable: &str) -> Result<Option<Vec<String>>> {
    let value = env.get(variable).unwrap_or_default();
    let entries: Vec<String> = String::from_utf8_lossy(value).split(',').map(|entry| entry.trim().into()).collect();
    if value.trim_ascii().is_empty() {
        return Ok(None);
    }
    if entries.iter().all(|entry| parse_decimal::<u16>(entry).is_some() || Uuid::parse(entry).is_some()) {
        return Ok(Some(entries));
    }
    Err(Error::input(format!("{variable} is {}, but must be a list of GPUs such as 0,1", quoted(value))))
}

/// The warning that the list has GPUs which are not the job's.
pub(super) fn note(context: Context) -> Option<Note> {
    let allocation = match Allocation::read(context) {
        Ok(allocation) => allocation?,
        Err(garbled) => return Some(Note::warning(Code::BAD_VALUE, garbled)),
    };
    let others = context.prediction.visible.iter().filter(|device| !allocation.contains(device)).count();
    let Allocation { variable, devices, fix } = allocation;
    let message = format!(
        "{variable} allots {} to this job, but {} does not read it and shows {} besides, which may be other jobs'",
        count_of(devices.len(), "GPU"),
        context.runtime.title(),
        count_of(others, "GPU"),
    );
    (others > 0).then(|| Note::warning(Code::NOT_ALLOTTED, message).with_variable(variable).with_fix(fix))
}
