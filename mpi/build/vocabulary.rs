//! The types that a call's parameters may have, and what each is in C and in Fortran.
//! `src/argument/` has their Rust side.

/// The kinds of handle. `&Comm`, `Option<&Comm>` and `Handle<Comm>` are all an `MPI_Comm`.
pub const HANDLES: [&str; 9] =
    ["Comm", "Datatype", "Errhandler", "Group", "Info", "Message", "Op", "Request", "Win"];

pub const ADDRESS: &str = "integer(kind=MPI_ADDRESS_KIND)";

/// Values, which `Out`, `InOut`, `Array` and `ArrayOut` can hold: in C, in a `_c` form, in Fortran.
const SCALARS: &[(&str, &str, &str, &str)] = &[
    ("i32", "int", "int", "integer"),
    ("u32", "int", "int", "integer"),
    ("bool", "int", "int", "logical"),
    ("Rank", "int", "int", "integer"),
    ("Tag", "int", "int", "integer"),
    ("Choice", "int", "int", "integer"),
    ("Constant", "int", "int", "integer"),
    ("Index", "int", "int", "integer"),
    ("Count", "int", "MPI_Count", "integer"),
    ("Stride", "int", "MPI_Count", "integer"),
    ("Displacement", "int", "MPI_Aint", "integer"),
    ("Extent", "MPI_Aint", "MPI_Count", ADDRESS),
    ("Aint", "MPI_Aint", "MPI_Aint", ADDRESS),
    ("LargeCount", "MPI_Count", "MPI_Count", "integer(kind=MPI_COUNT_KIND)"),
    ("Offset", "MPI_Offset", "MPI_Offset", "integer(kind=MPI_OFFSET_KIND)"),
    ("f64", "double", "double", "double precision"),
    ("File", "MPI_File", "MPI_File", "integer"),
    ("ToolEnum", "MPI_T_enum", "MPI_T_enum", ""),
    ("CvarHandle", "MPI_T_cvar_handle", "MPI_T_cvar_handle", ""),
    ("PvarHandle", "MPI_T_pvar_handle", "MPI_T_pvar_handle", ""),
    ("PvarSession", "MPI_T_pvar_session", "MPI_T_pvar_session", ""),
];

pub const ANYTHING: &str = "!GCC$ ATTRIBUTES NO_ARG_CHECK :: @\ntype(*) :: @(*)";
const WEIGHTS: &str = "!GCC$ ATTRIBUTES NO_ARG_CHECK :: @\ninteger :: @(*)";
/// An integer of `MPI_ADDRESS_KIND`, or a `TYPE(C_PTR)`.
const POINTER: &str = "!GCC$ ATTRIBUTES NO_ARG_CHECK :: @\ntype(*) :: @";
const STATUS: &str = "integer :: @(MPI_STATUS_SIZE)";
const WORD: &str = "integer(kind=MPI_ADDRESS_KIND) :: @";

/// Pointers: in C, in Fortran, and what Fortran's `@` becomes for C (see `interface/fortran.c`).
const POINTERS: &[(&str, &str, &str, &str)] = &[
    ("SendBuffer", "const void *@", ANYTHING, "data_of(@)"),
    ("RecvBuffer", "void *@", ANYTHING, "data_of(@)"),
    ("AddressOut", "void *@", POINTER, "@"),
    ("Detached", "void *@", ANYTHING, "&(void *){0}"),
    ("Text", "const char *@", "character(len=*) :: @", "TEXT(@)"),
    ("TextOut", "char *@", "character(len=*) :: @", "@_c"),
    ("StatusIn", "const MPI_Status *@", STATUS, "status_of(@)"),
    ("StatusOut", "MPI_Status *@", STATUS, "status_of(@)"),
    ("StatusesOut", "MPI_Status *@", "integer :: @(MPI_STATUS_SIZE,*)", "status_of(@)"),
    ("Weights", "const int *@", WEIGHTS, "weights_of(@)"),
    ("WeightsOut", "int *@", WEIGHTS, "weights_of(@)"),
    ("Ranges", "int @[][3]", "integer :: @(3,*)", "@"),
    ("Attribute", "void *@", WORD, "*(void **)@"),
    ("SharedAttribute", "void *@", WORD, "@"),
    ("AttributeOut", "void *@", WORD, "@"),
    ("OldAttribute", "void *@", "integer :: @", "(void *)(MPI_Aint)*(int *)@"),
    ("OldAttributeOut", "void *@", "integer :: @", "&@_c"),
    ("Argc", "int *@", "", "0"),
    ("Argv", "char ***@", "", "0"),
    ("Arguments", "char *@[]", ANYTHING, "@"),
    ("ArgumentLists", "char **@[]", ANYTHING, "@"),
];

#[derive(Clone)]
pub struct Type {
    /// The innermost Rust name: `Comm` for `Out<Handle<Comm>>`.
    pub name: String,
    /// The outermost, if it is not the same.
    pub wrapper: String,
    /// Declarations and an expression, with `@` for the parameter's name.
    pub c: String,
    pub c_large: String,
    pub fortran: String,
    pub from_fortran: String,
}

impl Type {
    /// `path` lists a type's names from the outside in.
    pub fn new(path: &[String]) -> Type {
        let name = path.last().expect("a type has a name").clone();
        let wrapper = if path.len() > 1 { path[0].clone() } else { String::new() };
        let make = |c: &str, c_large: &str, fortran: &str, from_fortran: &str| Type {
            name: name.clone(),
            wrapper: wrapper.clone(),
            c: c.into(),
            c_large: c_large.into(),
            fortran: fortran.into(),
            from_fortran: from_fortran.into(),
        };
        if matches!(&*name, "Caller" | "Form" | "Mode") {
            return make("", "", "", "");
        }
        if let Some((_, c, fortran, glue)) = POINTERS.iter().find(|row| row.0 == name) {
            return make(c, c, fortran, glue);
        }
        if name.ends_with("Function") {
            let c = format!("MPI_{}", capitalise(&snake_case(&name)));
            let large = if name == "UserFunction" { "_c" } else { "" };
            return make(&format!("{c} *@"), &format!("{c}{large} *@"), "external :: @", "@");
        }
        let handle = format!("MPI_{name}");
        let (c, large, fortran) = match SCALARS.iter().find(|row| row.0 == name) {
            Some(&(_, c, large, fortran)) => (c, large, fortran),
            None if HANDLES.contains(&&*name) => (&*handle, &*handle, "integer"),
            None => panic!("{name} is not in the vocabulary"),
        };
        let value = if name == "File" { "MPI_FILE_NULL".into() } else { format!("*({c} *)@") };
        let (declarator, shape, glue) = match &*wrapper {
            "Out" | "InOut" | "MaybeOut" => ("% *@", "", "@"),
            "Array" => ("const % @[]", "(*)", "@"),
            "ArrayOut" => ("% @[]", "(*)", "@"),
            _ => ("% @", "", &*value),
        };
        let fortran = format!("{fortran} :: @{shape}");
        make(&declarator.replace('%', c), &declarator.replace('%', large), &fortran, glue)
    }

    /// Whether the library must know that Fortran is calling: attributes and the callbacks that come
    /// with them are passed differently there.
    pub fn depends_on_language(&self) -> bool {
        self.name.contains("Attribute")
    }
}

pub fn capitalise(text: &str) -> String {
    text[..1].to_uppercase() + &text[1..]
}

fn snake_case(camel: &str) -> String {
    let words =
        camel.chars().flat_map(|letter| letter.is_uppercase().then_some('_').into_iter().chain([letter]));
    words.skip(1).collect::<String>().to_lowercase()
}
