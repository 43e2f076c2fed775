//! Finds the GPUs that Slurm or a container runtime gave to a job, where the job can also open other GPUs.
//!
//! Without a device cgroup, only the mask keeps a job on its own GPUs. If a script unsets or overwrites the mask, the
//! scheduler's other variables still name the job's GPUs. For example, with `SLURM_STEP_GPUS=4,5` and no mask, all
//! eight GPUs are visible. `place/` then uses only GPUs 4 and 5, and [`check`] offers the fix
//! `CUDA_VISIBLE_DEVICES=4,5`.

use super::normal_form::normal_form;
use crate::backend::{self, Context, sycl};
use crate::mask::{MaskRequest, is_same_or_part_of};
use crate::model::{Access, Certainty, Change, Code, DeviceInfo, Env, Error, Note, Result, Uuid};
use crate::text::{count_of, parse_decimal, quoted};

/// The variables in which Slurm lists the GPUs of the job step, and the GPUs of the whole job.
pub(crate) const SLURM_LISTS: [&str; 2] = ["SLURM_STEP_GPUS", "SLURM_JOB_GPUS"];
/// The variable in which Slurm counts the job step's GPUs on this node.
pub(crate) const SLURM_GPU_COUNT: &str = "SLURM_GPUS_ON_NODE";
/// The variable that names the node which Slurm's other variables describe. After [`forget_own_node_name`], this
/// variable is set only if those variables describe another node.
pub(crate) const SLURM_OTHER_NODE: &str = "SLURMD_NODENAME";

/// Removes `SLURMD_NODENAME` from `env` if the variable is empty or names this host, ignoring case and the domain.
///
/// The variable can name another host, because a launcher such as Open MPI copies Slurm's variables to other nodes.
pub(crate) fn forget_own_node_name(env: &mut Env, host_name: fn() -> Vec<u8>) {
    let short_name = |name: &[u8]| name.split(|&byte| byte == b'.').next().unwrap_or_default().to_ascii_lowercase();
    if env.get(SLURM_OTHER_NODE).is_some_and(|name| name.is_empty() || short_name(name) == short_name(&host_name())) {
        env.retain(|name| name != SLURM_OTHER_NODE);
    }
}

/// The GPUs that were given to this job.
pub(crate) struct Allocation {
    /// The variable that names the GPUs.
    pub variable: &'static str,
    pub devices: Vec<DeviceInfo>,
    /// The change that makes the runtime show only these GPUs. `None` if no mask is sure to name them.
    fix: Option<Change>,
}

impl Allocation {
    /// Reads the container's variable, or else Slurm's variables. Returns `None` if no variable reliably names the
    /// job's GPUs, or if Slurm's variables do and no other GPU is visible. Fails if one of [`SLURM_LISTS`] cannot be
    /// parsed.
    pub(crate) fn from_env(context: Context) -> Result<Option<Self>> {
        match Self::from_container(context) {
            Some(allocation) => Ok(Some(allocation)),
            None => Self::from_slurm(context),
        }
    }

    /// Reads the container runtime's variable, such as `NVIDIA_VISIBLE_DEVICES`. The variable matters in a privileged
    /// container, which can open every GPU, whichever GPUs it was given.
    fn from_container(context: Context) -> Option<Self> {
        let Context { env, prediction, .. } = context;
        let variable = context.backend.container_variable?;
        let value = env.get(variable)?;
        let find_device = |entry: &str| {
            let uuid = Uuid::parse(entry.trim());
            let index = parse_decimal::<u32>(entry.trim());
            let is_named = |device: &&DeviceInfo| {
                (uuid.is_some() && device.uuid == uuid) || (index.is_some() && device.index == index)
            };
            prediction.unmasked.iter().chain(&prediction.visible).find(is_named)
        };
        // There is no allocation unless every entry is a known GPU. A word such as `all`, or a device name from another
        // tool, is not.
        let mut devices: Vec<&DeviceInfo> = Vec::new();
        for entry in String::from_utf8_lossy(value).split(',') {
            let device = find_device(entry)?;
            if !devices.contains(&device) {
                devices.push(device);
            }
        }
        let devices: Vec<DeviceInfo> = devices.into_iter().cloned().collect();
        Some(Self { variable, fix: show_only(context, &devices), devices })
    }

    /// Returns the GPUs in `SLURM_STEP_GPUS`, or else those in `SLURM_JOB_GPUS`. Returns `None` if either variable
    /// includes all the visible GPUs, or does not match the node.
    ///
    /// Slurm's numbers mean what they would mean in the mask that Slurm sets. So this function puts each variable's
    /// value in the vendor's main mask, and predicts which GPUs that mask would show.
    fn from_slurm(context: Context) -> Result<Option<Self>> {
        let Context { env, prediction, node, runtime, .. } = context;
        let Some(main_mask) = context.backend.main_mask else { return Ok(None) };
        if !may_be_outside_slurms_gpus(context) {
            return Ok(None);
        }
        let masks = context.backend.masks.iter().map(|mask| mask.name);
        let other_masks: Vec<&str> = masks.filter(|&name| name != main_mask && env.has(name)).collect();
        // The fix must not unset a mask that another vendor's GPUs on this node depend on.
        let must_keep_mask = other_masks.iter().any(|name| context.other_vendor_using(name).is_some());
        let mut first_allocation = None;
        for variable in SLURM_LISTS {
            let Some(entries) = parse_slurm_list(env, variable)? else { continue };
            // With `--ntasks-per-gpu`, Slurm gives every task the list of the first task. So a list that is shorter
            // than Slurm's count says nothing against a mask that stays within that count.
            let may_be_first_tasks_list = |count| entries.len() < count && prediction.visible.len() <= count;
            if slurm_gpu_count(env).is_some_and(may_be_first_tasks_list) {
                return Ok(None);
            }
            let slurms_mask =
                Change::default().with_unset(other_masks.iter().copied()).with_set(main_mask, entries.join(","));
            let mut fixed_env = env.with_change(&slurms_mask);
            // SYCL's selector chooses among the job's GPUs, and has no say in which GPUs belong to the job.
            fixed_env.retain(|name| name != sycl::SYCL_SELECTOR);
            let fixed = backend::predict(node, runtime, &fixed_env);
            let names_known_gpus = fixed.certainty(node) != Certainty::Unknown && fixed.visible.len() == entries.len();
            let fix = if must_keep_mask { show_only(context, &fixed.visible) } else { Some(slurms_mask) };
            let allocation = Self { variable, devices: fixed.visible, fix };
            // Either variable may be inherited from another job, or may name one task's GPUs for a whole launcher. So
            // one variable that does not match the node, or that agrees with the mask, is enough to report nothing.
            if !names_known_gpus || prediction.visible.iter().all(|device| allocation.contains(device)) {
                return Ok(None);
            }
            first_allocation.get_or_insert(allocation);
        }
        Ok(first_allocation)
    }

    /// Returns whether `device` is one of the job's GPUs, or is a part of one. A MIG instance, and a GPU whose PCI
    /// address is not known, are compared by UUID.
    pub(crate) fn contains(&self, device: &DeviceInfo) -> bool {
        self.devices.iter().any(|allocated| {
            if allocated.pci.is_some() && !allocated.is_mig_instance() {
                is_same_or_part_of(device, allocated)
            } else {
                allocated.uuid == device.uuid
            }
        })
    }
}

/// Returns the change that makes the runtime show only `devices`, by UUID where possible. Returns `None` if no mask is
/// sure to name them.
fn show_only(context: Context, devices: &[DeviceInfo]) -> Option<Change> {
    let request = MaskRequest {
        runtime: context.runtime,
        devices: devices.iter().collect(),
        prefers_uuids: true,
        layer: None,
        is_binding: false,
        probed: None,
        trusts_numbers: context.node.files_show_all_gpus(),
        are_masks_stale: false,
    };
    normal_form(context, &request).ok()
}

/// Returns whether Slurm's variables describe this node, and the process can open all the node's GPUs. That is not the
/// case if a device cgroup or a container limits the process to the job's GPUs.
pub(crate) fn may_be_outside_slurms_gpus(Context { env, node, .. }: Context) -> bool {
    !env.has(SLURM_OTHER_NODE) && node.gpus.iter().all(|gpu| matches!(gpu.access, Access::Granted | Access::Excluded))
}

/// Returns the number of GPUs that the job step has on this node, or `None` if Slurm's count is unset, invalid or 0.
pub(crate) fn slurm_gpu_count(env: &Env) -> Option<usize> {
    parse_decimal(String::from_utf8_lossy(env.get(SLURM_GPU_COUNT)?).trim()).filter(|&gpus| gpus > 0)
}

/// Returns the numbers or the UUIDs in one of [`SLURM_LISTS`], or `None` if the variable is unset or empty.
fn parse_slurm_list(env: &Env, variable: &str) -> Result<Option<Vec<String>>> {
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

/// Returns a warning if a visible GPU does not belong to the job, or if one of [`SLURM_LISTS`] cannot be parsed.
pub(super) fn check(context: Context) -> Option<Note> {
    let allocation = match Allocation::from_env(context) {
        Ok(allocation) => allocation?,
        Err(error) => return Some(Note::warning(Code::BAD_VALUE, error)),
    };
    let other_count = context.prediction.visible.iter().filter(|device| !allocation.contains(device)).count();
    let Allocation { variable, devices, fix } = allocation;
    let message = format!(
        "{variable} gives this job {}, but {} does not read that variable and shows {}, which may belong to other jobs",
        count_of(devices.len(), "GPU"),
        context.runtime.display_name(),
        count_of(other_count, "more GPU"),
    );
    (other_count > 0).then(|| Note::warning(Code::NOT_ALLOTTED, message).with_variable(variable).with_fix(fix))
}
