//! A rank with no launcher: a job of one, or one rank of a log.

use super::{Error, Launcher, Place, Wireup, name_step, number_in};

/// Variables by which a launcher says that it started several tasks, and how to have it wire them up.
const TASK_COUNTS: [(&str, &str); 3] = [
    ("SLURM_STEP_NUM_TASKS", "use `srun --mpi=pmi2` or `srun --mpi=pmix`"),
    ("OMPI_COMM_WORLD_SIZE", "pass the launcher's PMIX_* variables on to the program"),
    ("PMI_SIZE", "pass the launcher's PMI_FD on to the program"),
];

struct Singleton {
    size: u32,
    appnum: Option<u32>,
}

pub(super) fn start() -> Result<Wireup, Error> {
    for (variable, remedy) in TASK_COUNTS {
        if let Some(tasks @ 2..) = number_in(variable) {
            return Err(Error::Launch(format!(
                "this is one of {tasks} tasks started with neither PMI nor PMIx, so they cannot find each other: \
                 {remedy}, or unset {variable} to run each as a job of its own"
            )));
        }
    }
    alone(0, 1, None)
}

pub(super) fn alone(rank: u32, size: u32, appnum: Option<u32>) -> Result<Wireup, Error> {
    let step = name_step(std::env::args_os().next().unwrap_or_default().as_ref())?;
    Ok(Wireup::new(Place { rank, size, step }, Singleton { size, appnum }))
}

impl Launcher for Singleton {
    fn is_absent(&self) -> bool {
        true
    }

    fn put(&self, _: &str, _: &[u8]) -> Result<(), Error> {
        Ok(())
    }

    fn fence(&self) -> Result<(), Error> {
        Ok(())
    }

    fn get(&self, _: u32, _: &str) -> Result<Option<Vec<u8>>, Error> {
        Ok(None)
    }

    fn appnum(&self) -> Result<Option<u32>, Error> {
        Ok(self.appnum)
    }

    fn universe_size(&self) -> Result<Option<u32>, Error> {
        Ok(Some(self.size))
    }

    fn abort(&self, _: u8) {}

    fn finalize(&self) -> Result<(), Error> {
        Ok(())
    }
}
