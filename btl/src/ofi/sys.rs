//! As much of libfabric's binary interface as the BTL uses, under libfabric's own names.
//!
//! A structure that libfabric allocates is declared up to the last field that is read. A test holds every
//! offset and constant against the installed headers.

#![allow(non_camel_case_types, dead_code, reason = "C's names, and fields that only keep others in place")]

use std::ffi::{c_char, c_int, c_void};

use libc::iovec;

/// Declares constants and structures, and for the test, C assertions that the headers agree.
macro_rules! interface {
    ($(const $constant:ident: $kind:ty = $value:expr;)* $(struct $name:ident { $($field:ident: $type:ty,)* })*) => {
        $(pub const $constant: $kind = $value;)*
        $(#[repr(C)] pub struct $name { $(pub $field: $type,)* })*

        #[cfg(test)]
        fn assertions() -> Vec<String> {
            let mut all = vec![$(format!("{} == {}ULL", stringify!($constant), $constant)),*];
            $($(
                let (name, field) = (stringify!($name), stringify!($field).trim_prefix("r#"));
                all.push(format!("offsetof(struct {name}, {field}) == {}", std::mem::offset_of!($name, $field)));
                all.push(format!("sizeof(((struct {name} *)0)->{field}) == {}", size_of::<$type>()));
            )*)*
            all
        }
    };
}

/// The interface version that is asked for: 1.9.
pub const VERSION: u32 = 1 << 16 | 9;

pub type Pointer = *mut c_void;
type Unused = *const c_void;
type Open<Parent, Attributes, Child> =
    unsafe extern "C" fn(*mut Parent, *mut Attributes, *mut *mut Child, Pointer) -> c_int;
type Post<Message> = unsafe extern "C" fn(*mut fid_ep, *const Message, u64) -> isize;

pub type GetInfo =
    unsafe extern "C" fn(u32, *const c_char, *const c_char, u64, *const fi_info, *mut *mut fi_info) -> c_int;
pub type DupInfo = unsafe extern "C" fn(*const fi_info) -> *mut fi_info;
pub type FreeInfo = unsafe extern "C" fn(*mut fi_info);
pub type OpenFabric = unsafe extern "C" fn(*mut fi_fabric_attr, *mut *mut fid_fabric, Pointer) -> c_int;
pub type StrError = unsafe extern "C" fn(c_int) -> *const c_char;

interface! {
    const FI_MSG: u64 = 1 << 1;
    const FI_RMA: u64 = 1 << 2;
    const FI_READ: u64 = 1 << 8;
    const FI_WRITE: u64 = 1 << 9;
    const FI_RECV: u64 = 1 << 10;
    const FI_SEND: u64 = 1 << 11;
    const FI_REMOTE_READ: u64 = 1 << 12;
    const FI_REMOTE_WRITE: u64 = 1 << 13;
    const FI_COMPLETION: u64 = 1 << 24;
    const FI_INJECT_COMPLETE: u64 = 1 << 26;
    const FI_DELIVERY_COMPLETE: u64 = 1 << 28;
    const FI_REMOTE_COMM: u64 = 1 << 52;
    const FI_CONTEXT: u64 = 1 << 59;
    const FI_CONTEXT2: u64 = 1 << 52;
    const FI_ADDR_UNSPEC: u64 = u64::MAX;
    const FI_ADDR_STR: u32 = 9;
    const FI_PROGRESS_MANUAL: c_int = 2;
    const FI_MR_LOCAL: c_int = 1 << 2;
    const FI_MR_VIRT_ADDR: c_int = 1 << 4;
    const FI_MR_ALLOCATED: c_int = 1 << 5;
    const FI_MR_PROV_KEY: c_int = 1 << 6;
    const FI_MR_ENDPOINT: c_int = 1 << 9;
    const FI_EP_RDM: c_int = 3;
    const FI_THREAD_DOMAIN: c_int = 3;
    const FI_RM_ENABLED: c_int = 2;
    const FI_GETWAIT: c_int = 5;
    const FI_ENABLE: c_int = 6;
    const FI_WAIT_NONE: c_int = 0;
    const FI_WAIT_FD: c_int = 3;
    const FI_CQ_FORMAT_MSG: c_int = 2;
    const FI_EAGAIN: c_int = libc::EAGAIN;
    const FI_EMSGSIZE: c_int = libc::EMSGSIZE;
    const FI_EAVAIL: c_int = 259;
    const FI_ETRUNC: c_int = 265;

    struct fi_context2 { internal: [usize; 8], }
    struct fi_info {
        next: *mut fi_info, caps: u64, mode: u64, addr_format: u32, src_addrlen: usize, dest_addrlen: usize,
        src_addr: Unused, dest_addr: Unused, handle: Unused, tx_attr: *mut fi_tx_attr, rx_attr: *mut fi_rx_attr,
        ep_attr: *mut fi_ep_attr, domain_attr: *mut fi_domain_attr, fabric_attr: *mut fi_fabric_attr,
    }
    struct fi_tx_attr {
        caps: u64, mode: u64, op_flags: u64, msg_order: u64, comp_order: u64, inject_size: usize, size: usize,
        iov_limit: usize,
    }
    struct fi_rx_attr {
        caps: u64, mode: u64, op_flags: u64, msg_order: u64, comp_order: u64, total_buffered_recv: usize,
        size: usize,
    }
    struct fi_ep_attr { r#type: c_int, protocol: u32, protocol_version: u32, max_msg_size: usize, }
    struct fi_domain_attr {
        domain: Unused, name: *mut c_char, threading: c_int, control_progress: c_int, data_progress: c_int,
        resource_mgmt: c_int, av_type: c_int, mr_mode: c_int, mr_key_size: usize,
    }
    struct fi_fabric_attr { fabric: Unused, name: *mut c_char, prov_name: *mut c_char, }
    struct fi_av_attr {
        r#type: c_int, rx_ctx_bits: c_int, count: usize, ep_per_node: usize, name: Unused, map_addr: Unused,
        flags: u64,
    }
    struct fi_cq_attr {
        size: usize, flags: u64, format: c_int, wait_obj: c_int, signaling_vector: c_int, wait_cond: c_int,
        wait_set: Unused,
    }
    struct fi_cq_msg_entry { op_context: Pointer, flags: u64, len: usize, }
    struct fi_cq_err_entry {
        op_context: Pointer, flags: u64, len: usize, buf: Unused, data: u64, tag: u64, olen: usize, err: c_int,
        prov_errno: c_int, err_data: Unused, err_data_size: usize,
    }
    struct fi_msg {
        msg_iov: *const iovec, desc: *mut Pointer, iov_count: usize, addr: u64, context: Pointer, data: u64,
    }
    struct fi_rma_iov { addr: u64, len: usize, key: u64, }
    struct fi_msg_rma {
        msg_iov: *const iovec, desc: *mut Pointer, iov_count: usize, addr: u64, rma_iov: *const fi_rma_iov,
        rma_iov_count: usize, context: Pointer, data: u64,
    }

    struct fid { fclass: usize, context: Unused, ops: *const fi_ops, }
    struct fid_fabric { fid: fid, ops: *const fi_ops_fabric, }
    struct fid_domain { fid: fid, ops: *const fi_ops_domain, mr: *const fi_ops_mr, }
    struct fid_av { fid: fid, ops: *const fi_ops_av, }
    struct fid_cq { fid: fid, ops: *const fi_ops_cq, }
    struct fid_mr { fid: fid, mem_desc: Pointer, key: u64, }
    struct fid_ep { fid: fid, ops: Unused, cm: *const fi_ops_cm, msg: *const fi_ops_msg, rma: *const fi_ops_rma, }

    struct fi_ops {
        size: usize,
        close: unsafe extern "C" fn(*mut fid) -> c_int,
        bind: unsafe extern "C" fn(*mut fid, *mut fid, u64) -> c_int,
        control: unsafe extern "C" fn(*mut fid, c_int, Pointer) -> c_int,
    }
    struct fi_ops_fabric {
        size: usize, domain: Open<fid_fabric, fi_info, fid_domain>, passive_ep: Unused, eq_open: Unused,
        wait_open: Unused, trywait: unsafe extern "C" fn(*mut fid_fabric, *mut *mut fid, c_int) -> c_int,
    }
    struct fi_ops_domain {
        size: usize, av_open: Open<fid_domain, fi_av_attr, fid_av>, cq_open: Open<fid_domain, fi_cq_attr, fid_cq>,
        endpoint: Open<fid_domain, fi_info, fid_ep>,
    }
    struct fi_ops_mr {
        size: usize,
        reg: unsafe extern "C" fn(*mut fid, Pointer, usize, u64, u64, u64, u64, *mut *mut fid_mr, Pointer) -> c_int,
    }
    struct fi_ops_av {
        size: usize,
        insert: unsafe extern "C" fn(*mut fid_av, *const c_void, usize, *mut u64, u64, Pointer) -> c_int,
    }
    struct fi_ops_cq {
        size: usize,
        read: unsafe extern "C" fn(*mut fid_cq, *mut fi_cq_msg_entry, usize) -> isize,
        readfrom: Unused,
        readerr: unsafe extern "C" fn(*mut fid_cq, *mut fi_cq_err_entry, u64) -> isize,
    }
    struct fi_ops_cm {
        size: usize, setname: Unused, getname: unsafe extern "C" fn(*mut fid, Pointer, *mut usize) -> c_int,
    }
    struct fi_ops_msg {
        size: usize, recv: Unused, recvv: Unused, recvmsg: Post<fi_msg>, send: Unused, sendv: Unused,
        sendmsg: Post<fi_msg>, inject: unsafe extern "C" fn(*mut fid_ep, *const c_void, usize, u64) -> isize,
    }
    struct fi_ops_rma {
        size: usize, read: Unused, readv: Unused, readmsg: Post<fi_msg_rma>, write: Unused, writev: Unused,
        writemsg: Post<fi_msg_rma>,
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;
    use std::process::{Command, Stdio};

    #[test]
    fn the_installed_headers_agree() {
        let headers = ["fi_cm", "fi_errno", "fi_rma"].map(|header| format!("#include <rdma/{header}.h>\n"));
        let checks = super::assertions().into_iter().map(|check| format!("_Static_assert({check}, \"\");\n"));
        let source: String = headers.into_iter().chain(checks).collect();
        let mut cc =
            Command::new("cc").args(["-fsyntax-only", "-xc", "-"]).stdin(Stdio::piped()).spawn().unwrap();
        cc.stdin.take().unwrap().write_all(source.as_bytes()).unwrap();
        assert!(cc.wait().unwrap().success());
    }
}
