//! The Fortran that is derived: `mpif.h`, the module `mpi`, and the entry points behind both.

use crate::call::{Entry, Parameter};
use crate::constant::Constant;
use crate::vocabulary::{ADDRESS, ANYTHING, Type};
use crate::{c, join};

/// Their meaning differs from C's, so `interface/fortran.c` has them.
const BY_HAND: [&str; 2] = ["Pcontrol", "Info_get_string"];

fn in_fortran(entry: &&Entry) -> bool {
    let only_c = ["T_", "Abi_", "Status_c2f", "Status_f2c"];
    !entry.large && !only_c.iter().any(|prefix| entry.name.starts_with(prefix))
}

/// Whether Fortran goes straight to the library rather than through the C function of the same name.
pub fn is_direct(entry: &Entry) -> bool {
    entry.call.built && entry.parameters.iter().any(|parameter| parameter.kind.depends_on_language())
}

fn parameters<'a>(entry: &'a Entry) -> impl Iterator<Item = &'a Parameter> {
    entry.parameters.iter().filter(|parameter| !parameter.kind.fortran.is_empty())
}

/// Whether Fortran passes as a plain `INTEGER` what is an `MPI_Aint` in C, as it does to MPI-1's calls.
fn is_narrow(entry: &Entry, kind: &Type) -> bool {
    const CALLS: [&str; 7] =
        ["Address", "Type_hvector", "Type_hindexed", "Type_struct", "Type_extent", "Type_lb", "Type_ub"];
    CALLS.contains(&&*entry.name) && kind.fortran.starts_with(ADDRESS)
}

pub fn glue(entries: &[Entry]) -> String {
    let derived = entries.iter().filter(in_fortran).filter(|entry| !BY_HAND.contains(&&*entry.name));
    join(derived, "", |entry| match is_direct(entry) {
        true => {
            let direct = "limpid_fortran_";
            format!(
                "{};\n{}{}",
                c::prototype(direct, entry),
                function("mpi_", direct, entry),
                function("pmpi_", direct, entry)
            )
        }
        false => function("mpi_", "MPI_", entry) + &function("pmpi_", "PMPI_", entry),
    })
}

/// What to do before the C call, what to pass to it, and what to do after it.
fn passing<'a>(entry: &Entry, kind: &'a Type) -> (&'a str, &'a str, &'a str) {
    const WIDENED: (&str, &str, &str) = ("MPI_Aint @_c = *(int *)@;", "&@_c", "*(int *)@ = @_c;");
    let plain = &*kind.from_fortran;
    match (&*kind.wrapper, &*kind.name) {
        (_, "Text") if entry.name.starts_with("Info_") => ("", "STRIPPED(@)", ""),
        (_, "TextOut") => ("char *@_c = TEXT_OUT(@);", plain, "pad(@, @_length, @_c);"),
        (_, "OldAttributeOut") => WIDENED,
        // A call that fails may leave these as they were.
        ("Out", "Index") => ("*(int *)@ = MPI_UNDEFINED;", plain, "count_from_one(@, 1);"),
        ("ArrayOut", "Index") => ("*(int *)outcount = 0;", plain, "count_from_one(@, *(int *)outcount);"),
        ("Out", _) if is_narrow(entry, kind) => WIDENED,
        ("Array", _) if is_narrow(entry, kind) => {
            ("MPI_Aint *@_c = widen(@, *(int *)count);", "@_c", "free(@_c);")
        }
        _ if is_narrow(entry, kind) => ("", "*(int *)@", ""),
        _ => ("", plain, ""),
    }
}

fn function(prefix: &str, target: &str, entry: &Entry) -> String {
    let mut declared: Vec<_> =
        parameters(entry).map(|parameter| format!("void *{}", parameter.name)).collect();
    let texts = parameters(entry).filter(|parameter| parameter.kind.name.starts_with("Text"));
    let lengths = texts.map(|parameter| format!("size_t {}_length", parameter.name)).collect();
    let (mut before, mut arguments, mut after) = (String::new(), Vec::new(), String::new());
    for Parameter { name, kind } in &entry.parameters {
        let (prepare, pass, finish) = passing(entry, kind);
        before += &prepare.replace('@', name);
        arguments.push(pass.replace('@', name));
        after += &finish.replace('@', name);
    }
    let (returned, outcome) = match entry.call.value {
        Some(_) => (c::returned(entry), "return"),
        None => {
            declared.push("int *ierror".into());
            ("void", "*ierror =")
        }
    };
    let symbol = prefix.to_owned() + &entry.name.to_lowercase();
    // MPICH's module has a second name for each call that can give a `TYPE(C_PTR)`.
    let twin = entry.call.takes("AddressOut").then(|| format!("ALIAS({symbol}_cptr_, {symbol}_)"));
    format!(
        "{returned} {symbol}_({}) {{ {before} {outcome} {target}{}({}); {after} }}\nSPELLINGS({symbol}) {}\n",
        [declared, lengths].concat().join(", "),
        entry.name,
        arguments.join(", "),
        twin.unwrap_or_default(),
    )
}

/// The lines of `interface/mpif.h.in` are laid out to read the same in fixed and in free form.
pub fn include_file(constants: &[Constant]) -> String {
    let shared = constants.iter().filter(|constant| {
        !constant.is_pointer() && !constant.name.starts_with("T_") && !constant.name.starts_with("F_")
    });
    let parameters = join(shared, "\n", |constant| {
        let kind = if constant.section == "MPI_Offset" { "(KIND=8)" } else { "" };
        format!(
            "      INTEGER{kind} MPI_{0}\n      PARAMETER (MPI_{0}={1})",
            constant.name,
            constant.fortran()
        )
    });
    include_str!("../interface/mpif.h.in").replace("@CONSTANTS@", &parameters)
}

pub fn module(entries: &[Entry]) -> String {
    let subroutines = entries.iter().filter(in_fortran).filter(|entry| entry.call.value.is_none());
    let interfaces = join(subroutines, "", |entry| {
        let mut names: Vec<_> = parameters(entry).map(|parameter| &*parameter.name).collect();
        let mut declarations = join(parameters(entry), "\n", |Parameter { name, kind }| {
            let declaration = kind.fortran.replace('@', name);
            if is_narrow(entry, kind) { declaration.replace(ADDRESS, "integer") } else { declaration }
        });
        if entry.name != "Pcontrol" {
            names.push("ierror");
            declarations += "\ninteger :: ierror";
        }
        join(["MPI_", "PMPI_"], "", |prefix| {
            format!(
                "subroutine {prefix}{}({})\nimport\n{declarations}\nend subroutine\n",
                entry.name,
                names.join(", &\n")
            )
        })
    });
    let sync = join(["MPI_", "PMPI_"], "", |prefix| {
        format!("subroutine {prefix}F_sync_reg(buf)\n{}\nend subroutine\n", ANYTHING.replace('@', "buf"))
    });
    format!(
        "module mpi\nimplicit none\ninclude 'mpif.h'\ninterface\n{interfaces}{sync}end interface\n{}end module\n",
        size_of()
    )
}

/// `MPI_Sizeof`, for scalars and arrays of each kind that has a datatype.
fn size_of() -> String {
    let kinds = ([1, 2, 4, 8, 16].map(|kind| ("integer", kind, kind)).into_iter())
        .chain([4, 8, 16].map(|kind| ("real", kind, kind)))
        .chain([4, 8, 16].map(|kind| ("complex", kind, 2 * kind)))
        .chain([("logical", 4, 4), ("character", 1, 1)]);
    let interfaces = join(kinds, "", |(name, kind, bytes)| {
        let length = if name == "character" { "len=*, " } else { "" };
        format!(
            "subroutine limpid_sizeof_{name}_{bytes}(x, size, ierror)\n\
             {name}({length}kind={kind}) :: x(..)\ninteger :: size, ierror\nend subroutine\n"
        )
    });
    format!("interface MPI_Sizeof\n{interfaces}end interface\n")
}
