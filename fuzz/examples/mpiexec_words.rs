//! Any command line gives `mpiexec` an error, or programs that each have a name and ranks. Nothing is started.

#![no_main]

#[path = "../../cli/src/mpiexec.rs"]
mod mpiexec;
#[path = "../../cli/src/rank_count.rs"]
mod rank_count;

/// In place of the launcher.
mod run {
    use std::ffi::OsString;

    #[derive(clap::Args)]
    pub struct Options {
        #[arg(long)]
        label: bool,
        #[arg(long, allow_hyphen_values = true)]
        param: Vec<OsString>,
        #[arg(skip)]
        pub timeout: Option<std::time::Duration>,
    }

    #[derive(Default)]
    pub struct Program {
        pub ranks: u32,
        pub words: Vec<OsString>,
        pub folder: Option<std::path::PathBuf>,
        pub environment: Vec<(OsString, OsString)>,
    }

    pub fn launch(_: Options, programs: Vec<Program>) -> anyhow::Result<std::process::ExitCode> {
        assert!(programs.iter().all(|program| program.ranks > 0 && !program.words.is_empty()));
        Ok(std::process::ExitCode::SUCCESS)
    }
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let words = input.split(|&byte| byte == b' ').map(<[u8]>::to_vec);
    _ = mpiexec::main(words.map(std::os::unix::ffi::OsStringExt::from_vec).collect());
});
