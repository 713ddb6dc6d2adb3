use std::time::Duration;

use rand::prelude::*;

use super::*;

limpid_btl::parameters! {
    struct Sample {
        /// A count.
        list_max: usize = 64, Count(1..=4096);
        /// A size.
        limit: usize = 4096, Size(0..=usize::MAX);
        /// A time.
        spin: Duration = Duration::ZERO, Time(Duration::ZERO..=Duration::from_secs(600));
        /// A flag.
        copy: bool = false, Flag;
        /// A list.
        paths: Vec<String> = Vec::new(), List;
        /// A choice.
        mode: String = "auto".to_owned(), Choice(&["auto", "yes", "no"]);
    }
}

fn resolved(
    file: impl AsRef<[u8]>,
    variables: &[(&str, &str)],
    overrides: &[(&str, &str)],
) -> Result<Resolved, String> {
    let config = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&config, file).unwrap();
    let environment = variables.iter().map(|&(name, text)| (name.into(), text.into()));
    let environment = environment.chain([("LIMPID_CONFIG".into(), config.path().into())]);
    let overrides: Vec<_> = overrides.iter().map(|&(name, text)| (name.into(), text.into())).collect();
    resolve_in(|| Sample::declare("sm_"), environment, &overrides).map_err(|error| error.to_string())
}

#[test]
fn later_sources_win() {
    let file = "sm_list_max = 1\nsm_limit = 1\nsm_copy = true";
    let variables = [("LIMPID_SM_LIST_MAX", "2"), ("LIMPID_SM_LIMIT", "2"), ("LIMPID_sm_limit", "9")];
    let resolved = resolved(file, &variables, &[("sm_list_max", "3")]).unwrap();
    let sample = Sample::read("sm_", &resolved.values);
    assert_eq!((sample.list_max, sample.limit, sample.copy, sample.spin), (3, 2, true, Duration::ZERO));
    assert_eq!(resolved.source("sm_list_max"), &Source::CommandLine);
    assert_eq!(resolved.source("sm_limit").to_string(), "LIMPID_SM_LIMIT");
    std::assert_matches!(resolved.source("sm_copy"), Source::File(_));
    assert_eq!(resolved.source("sm_spin"), &Source::Default);
}

#[test]
fn files_are_read_as_people_write_them() {
    let file = "\u{feff}# Mine\r\n [SM] \r\nList-Max = 0x10\r\nlimit = ' 64 KB'\r\nspin = '50 US'\r\n\
                copy = 'On'\r\npaths = ['self', ' sm']";
    let utf_16 = file.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [file.into(), utf_16, [file.as_bytes(), b" # Zo\xeb"].concat()] {
        let sample = Sample::read("sm_", &resolved(bytes, &[], &[]).unwrap().values);
        assert_eq!((sample.list_max, sample.limit, sample.copy), (16, 65536, true));
        assert_eq!(sample.spin, Duration::from_micros(50));
        assert_eq!(sample.paths, ["self", "sm"]);
    }
    assert!(resolved(b"sm_paths = 'Zo\xeb'", &[], &[]).unwrap_err().contains("not UTF-8"));
}

#[test]
fn the_environment_is_read_as_people_write_it() {
    let variables = [
        ("limpid_sm_list_max", " 8\r"),
        ("LIMPID_SM_LIMIT", "'1 K'"),
        ("LIMPID_SM_PATHS", "\"self, sm\"\r"),
        ("LIMPID_SM_COPY", "\r"),
        ("LIMPID_HOME", "/opt/limpid"),
    ];
    let sample = Sample::read("sm_", &resolved("", &variables, &[]).unwrap().values);
    assert_eq!((sample.list_max, sample.limit, sample.copy), (8, 1024, false));
    assert_eq!(sample.paths, ["self", "sm"]);
    assert_eq!(parse(&Kind::List, "[\"self\", 'sm']"), Ok(Value::List(sample.paths)));
    let curly = resolved("", &[("LIMPID_SM_LIMIT", "“1 K”")], &[]).unwrap();
    assert_eq!(Sample::read("sm_", &curly.values).limit, 1024);
    let log = std::env::home_dir().unwrap().join("log");
    assert_eq!(parse(&Kind::Text, "~/log"), Ok(Value::Text(log.to_str().unwrap().into())));
}

#[test]
fn sizes_are_binary_in_every_spelling() {
    let kind = Kind::Size(0..=usize::MAX);
    for text in ["65536", "64k", "64K", "64KiB", "64 kb", "65_536", "0.0625M", "65536B", " 64k\r"] {
        assert_eq!(parse(&kind, text), Ok(Value::Number(65536)), "{text}");
    }
    for text in ["", "k", "-1", "1.024", "1,024", "64q", "99999999999T", "0x10"] {
        assert!(parse(&kind, text).is_err(), "{text}");
    }
}

#[test]
fn mistakes_name_the_cause_and_the_nearest_name() {
    let cases = [
        ("", ("LIMPID_SM_LIST_MXA", "4"), "the nearest is LIMPID_SM_LIST_MAX"),
        ("", ("LIMPID_SM_PORT", "9464"), "there is no parameter \"sm_port\""),
        ("", ("LIMPID_CONFG", "x"), "the nearest is LIMPID_CONFIG"),
        ("", ("LIMPID_SM_LIST_MAX", "0"), "cannot be \"0\": it takes a whole number from 1 to 4096"),
        ("", ("LIMPID_SM_SPIN", "5"), "a time with its unit"),
        ("", ("LIMPID_SM_MODE", "atuo"), "the nearest is auto"),
        ("spin = '1s'", ("A", ""), "the nearest is sm_spin"),
        ("\nsm_limit = 64k", ("A", ""), "line 2"),
        ("sm_limit = 1\n[sm]\nlimit = 2", ("A", ""), "sets \"sm_limit\" twice"),
    ];
    for (file, variable, expected) in cases {
        let error = resolved(file, &[variable], &[]).unwrap_err();
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn any_text_is_refused_or_survives_a_round_trip() {
    let pieces =
        ["0", "1", "9", "18446744073709551615", ".", "e", "-", "_", " ", ",", "k", "iB", "T", "s", "µ", "m"];
    let mut random = SmallRng::seed_from_u64(1);
    for _ in 0..20_000 {
        let text: String =
            (0..random.random_range(0..6)).map(|_| *pieces.choose(&mut random).unwrap()).collect();
        for Parameter { kind, .. } in Sample::declare("") {
            if let Ok(value) = parse(&kind, &text) {
                assert_eq!(parse(&kind, &show(&kind, &value)), Ok(value), "{text}");
            }
        }
    }
}

#[test]
fn each_parameter_is_declared_once_with_a_possible_default() {
    let all = declared();
    assert!(all.array_windows().all(|[a, b]| a.name < b.name));
    for Parameter { name, kind, default, .. } in all {
        assert!(!describes_a_service(&name, "tcp://"), "{name}");
        assert_eq!(parse(&kind, &show(&kind, &default)), Ok(default), "{name}");
    }
}
