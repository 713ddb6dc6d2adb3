//! Memory that the ranks of a node share. It has no name in the file system, so nothing is left behind.

use std::io;
use std::os::fd::{AsRawFd, OwnedFd};

use memmap2::{Advice, MmapOptions, MmapRaw};
use rustix::fs::{self, FallocateFlags, MemfdFlags, Mode, OFlags};
use rustix::io::Errno;
use rustix::process::{Resource, getrlimit};

/// How another process of the same user opens a [`Backing`], for as long as its maker keeps it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct RegionName {
    process: u32,
    descriptor: u32,
    inode: u64,
}

/// The pages behind a region. A mapping outlives it, so drop it once every peer has opened it.
pub struct Backing(OwnedFd);

impl Backing {
    pub fn create() -> io::Result<Self> {
        let file = fs::memfd_create("limpid", MemfdFlags::CLOEXEC)?;
        fs::fchmod(&file, Mode::RUSR | Mode::WUSR)?;
        Ok(Self(file))
    }

    pub fn open(name: RegionName) -> io::Result<Self> {
        let path = format!("/proc/{}/fd/{}", name.process, name.descriptor);
        let backing = Self(fs::open(path, OFlags::RDWR | OFlags::CLOEXEC, Mode::empty())?);
        if backing.name()?.inode != name.inode {
            return Err(io::Error::new(io::ErrorKind::NotFound, "the process that made it has gone"));
        }
        Ok(backing)
    }

    pub fn name(&self) -> io::Result<RegionName> {
        let inode = fs::fstat(&self.0)?.st_ino;
        Ok(RegionName { process: std::process::id(), descriptor: self.0.as_raw_fd() as u32, inode })
    }

    pub fn size(&self) -> io::Result<usize> {
        Ok(fs::fstat(&self.0)?.st_size as usize)
    }

    /// Gives a range its zeroed pages. Touching only reserved ranges is what rules out SIGBUS.
    pub fn reserve(&self, offset: usize, len: usize) -> io::Result<()> {
        // Past this limit the kernel would raise SIGXFSZ.
        if getrlimit(Resource::Fsize).current.is_some_and(|limit| (offset + len) as u64 > limit) {
            return Err(io::Error::other("the limit on file size (ulimit -f) is too low"));
        }
        let allocate = || fs::fallocate(&self.0, FallocateFlags::empty(), offset as u64, len as u64);
        Ok(match allocate() {
            // Older kernels undo all that they have done at any signal, so under a profiler's timer no try would end.
            Err(Errno::INTR) => crate::with_signals_blocked(|| rustix::io::retry_on_intr(allocate)),
            result => result,
        }?)
    }

    pub fn map(&self, len: usize) -> io::Result<Region> {
        self.map_sparse(0, len)
    }

    /// Maps a range of which only some pages may be reserved.
    pub fn map_sparse(&self, offset: usize, len: usize) -> io::Result<Region> {
        let region = self.map_range(offset, len)?;
        // A core dump would otherwise allocate all the others.
        region.0.advise(Advice::DontDump)?;
        Ok(region)
    }

    /// Maps a reserved range, which may start anywhere.
    pub fn map_range(&self, offset: usize, len: usize) -> io::Result<Region> {
        Ok(Region(MmapOptions::new().offset(offset as u64).len(len).map_raw(&self.0)?))
    }

    /// Gives a range's pages back to the system.
    pub fn release(&self, offset: usize, len: usize) {
        let hole = FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE;
        let _ = fs::fallocate(&self.0, hole, offset as u64, len as u64);
    }
}

/// A mapping of a [`Backing`].
pub struct Region(MmapRaw);

impl Region {
    /// Zeroed memory that no other process sees.
    pub fn private(len: usize) -> io::Result<Self> {
        Ok(Self(MmapOptions::new().len(len).map_anon()?.into()))
    }

    /// Page-aligned, unless a range was mapped that is not.
    #[inline]
    pub fn start(&self) -> *mut u8 {
        self.0.as_mut_ptr()
    }

    /// Maps a reserved range's pages in one call, which spares a fault for each.
    pub fn populate(&self, offset: usize, len: usize) {
        let _ = self.0.advise_range(Advice::PopulateWrite, offset, len);
    }

    pub fn size(&self) -> usize {
        self.0.len()
    }
}
