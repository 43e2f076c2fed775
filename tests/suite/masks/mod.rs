//! Tests of masks such as `CUDA_VISIBLE_DEVICES`: how each runtime parses them, which mistakes visdev reports, and
//! which masks visdev writes.

mod explain;
mod mistakes;
mod normal_form;
mod properties;
mod rules;
mod sycl;
