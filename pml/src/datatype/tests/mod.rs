mod model;

use model::{Model, random_type};
use rand::rngs::SmallRng;
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};

use super::{Bounds, Buffer, Constructor, Datatype, DatatypeError, MAX_DEPTH, Predefined};

/// `check` says whether the type suited it, which most must.
fn for_random_types(cases: u64, check: impl Fn(&mut SmallRng, &Datatype) -> bool) {
    let is_checked = |&seed: &u64| {
        println!("seed {seed}");
        let mut rng = SmallRng::seed_from_u64(seed);
        let datatype = random_type(&mut rng, 1 + seed as usize % 3);
        datatype.size() < 10_000 && check(&mut rng, &datatype)
    };
    assert!((0..cases).filter(is_checked).count() as u64 > cases * 3 / 4);
}

fn structure(members: &[(Datatype, isize)]) -> Datatype {
    let (members, displacements): (Vec<_>, _) = members.iter().cloned().unzip();
    Datatype::new(Constructor::Struct { lengths: vec![1; members.len()], displacements, members }).unwrap()
}

/// A buffer over `memory`, whose first byte has displacement `lower`.
fn view(memory: &mut [u8], lower: isize, count: usize, datatype: &Datatype) -> Buffer {
    // SAFETY: each test allocates the type's span and keeps it for as long as the buffer.
    unsafe { Buffer::new(memory.as_mut_ptr().wrapping_offset(-lower), count, datatype) }
}

#[test]
fn bounds_and_signatures_match_the_model() {
    for_random_types(2000, |rng, datatype| {
        let (model, decoded) = (Model::of(datatype), Datatype::decode(&datatype.encode()).unwrap());
        for datatype in [datatype, &decoded] {
            assert_eq!((datatype.bounds(), datatype.true_bounds()), (model.bounds(), model.true_bounds()));
            let (mut primitives, mut bytes) = (Vec::new(), Vec::new());
            datatype.for_each_primitive(1, &mut |which, repeats| primitives.extend(vec![which; repeats]));
            assert!(primitives.iter().eq(model.entries.iter().map(|entry| &entry.0)));
            datatype.for_each_run(1, &mut |at, len| bytes.extend(at..at + len as isize));
            assert_eq!(bytes, model.bytes());
        }
        let count = rng.random_range(0..=2 * model.entries.len());
        let sizes = || model.entries.iter().cycle().map(|entry| entry.0.size());
        let bytes = sizes().take(count).sum();
        assert_eq!((datatype.primitives_in(bytes), datatype.bytes_in(count)), (Some(count), Some(bytes)));
        assert_eq!(datatype.primitives_in(bytes + 1), (sizes().nth(count) == Some(1)).then_some(count + 1));
        true
    });
}

#[test]
fn pieces_pack_and_unpack_in_any_order_as_the_model_does() {
    for_random_types(1500, |rng, datatype| {
        let count = rng.random_range(1..=(4000 / datatype.size().max(1)).clamp(1, 150));
        let mut model = Model::default();
        model.append(&Model::of(datatype), count, 0);
        let span = model.true_bounds();
        if span.extent() > 1 << 20 {
            return false;
        }
        let places: Vec<_> = model.bytes().iter().map(|at| (at - span.lower) as usize).collect();
        let (mut source, mut expected) =
            (vec![0; span.extent() as usize], vec![0xee; span.extent() as usize]);
        let (mut unpacked, mut copied) = (expected.clone(), expected.clone());
        places.iter().for_each(|&at| source[at] = rng.random());
        places.iter().for_each(|&at| expected[at] = source[at]);
        let stream: Vec<_> = places.iter().map(|&at| source[at]).collect();

        let mut cuts: Vec<_> =
            (0..rng.random_range(0..8)).map(|_| rng.random_range(0..=stream.len())).collect();
        cuts.extend([0, stream.len()]);
        cuts.sort();
        let mut pieces: Vec<_> = cuts.windows(2).map(|cut| cut[0]..cut[1]).collect();
        pieces.shuffle(rng);
        let [from, to, copy] =
            [&mut source, &mut unpacked, &mut copied].map(|memory| view(memory, span.lower, count, datatype));
        assert_eq!(from.len(), stream.len());
        for piece in pieces {
            let mut packed = vec![0; piece.len()];
            from.pack(piece.start, &mut packed);
            assert!(packed == stream[piece.clone()]);
            to.unpack(piece.start, &packed);
        }
        copy.copy_from(&from);
        assert!(unpacked == expected && copied == expected);
        true
    });
}

/// Unpacks and packs a vector that starts `shift` bytes into its memory.
fn check_vector(count: usize, length: usize, stride: isize, shift: usize) {
    let datatype = Datatype::BYTE.vector(count, length, stride).unwrap();
    let span = datatype.true_bounds();
    let stream: Vec<u8> = (0..count * length).map(|at| (at % 251 + 1) as u8).collect();
    let mut memory = vec![0; shift + span.extent() as usize + stride.unsigned_abs()];
    let (mut expected, mut packed) = (memory.clone(), vec![0; stream.len()]);
    for (index, block) in stream.chunks(length).enumerate() {
        let at = shift + (index as isize * stride - span.lower) as usize;
        expected[at..][..length].copy_from_slice(block);
    }
    let buffer = view(&mut memory[shift..], span.lower, 1, &datatype);
    buffer.unpack(0, &stream);
    buffer.pack(0, &mut packed);
    assert!(packed == stream && memory == expected, "{length} of every {stride}, at {shift}");
}

#[test]
fn long_vectors_are_copied_exactly_at_every_alignment() {
    for (length, stride) in [(8, 32), (4, 16), (12, 64), (8, -32)] {
        (0..64).for_each(|shift| check_vector(1200, length, stride, shift));
        (13_000..13_040).for_each(|count| check_vector(count, length, stride, 1));
    }
}

#[test]
fn vectors_of_every_block_length_leave_their_gaps_alone() {
    for length in 1..140 {
        for gap in [1, length, 3 * length] {
            check_vector(43, length, (length + gap) as isize, 0);
        }
    }
}

#[test]
fn absolute_addresses_work_from_a_null_base() {
    let (first, second) = (Box::new(1_u16), 2_u8);
    let addresses = [(&raw const *first).expose_provenance(), (&raw const second).expose_provenance()];
    let datatype =
        structure(&[(Datatype::SHORT, addresses[0] as isize), (Datatype::BYTE, addresses[1] as isize)]);
    let mut packed = [0; 3];
    // SAFETY: both addresses are live and only read.
    unsafe { Buffer::new(std::ptr::null_mut(), 1, &datatype) }.pack(0, &mut packed);
    assert_eq!(packed, [1, 0, 2]);
}

#[test]
fn markers_set_the_bounds_and_are_no_elements() {
    // Example 4.9 of MPI 3.1.
    let marked = structure(&[(Datatype::LB, -3), (Datatype::INT, 0), (Datatype::UB, 6)]);
    assert_eq!(marked.contiguous(2).unwrap().bounds(), Bounds { lower: -3, upper: 15 });
    assert_eq!(marked.element(), Some(Predefined::Int));
}

#[test]
fn a_resized_member_bounds_its_structure_unless_another_lies_outside() {
    let extent = |resized_to| {
        structure(&[
            (
                Datatype::new(Constructor::Resized { lower: 0, extent: resized_to, old: Datatype::INT })
                    .unwrap(),
                0,
            ),
            (Datatype::DOUBLE, 8),
            (Datatype::BYTE, 16),
        ])
        .extent()
    };
    assert_eq!([4, 17, 40].map(extent), [24, 17, 40]);
}

#[test]
fn huge_types_are_built_at_once_and_larger_ones_refused() {
    let huge = Datatype::DOUBLE_INT.vector(1 << 28, 3, 5).unwrap().vector(1 << 20, 1, 2).unwrap();
    assert_eq!((huge.size(), huge.primitives_in(huge.size() - 4)), (36 << 48, Some((6 << 48) - 1)));
    assert_eq!(huge.contiguous(1 << 12).err(), Some(DatatypeError::Overflow));
    assert_eq!(Datatype::INT.vector(3, 1, isize::MAX / 4).err(), Some(DatatypeError::Overflow));
    assert_eq!(Datatype::INT.packed_size(1 << 61), Err(DatatypeError::Overflow));
}

#[test]
fn nesting_is_bounded_and_the_deepest_type_is_usable() {
    let mut datatype = Datatype::BYTE;
    for depth in 1..=MAX_DEPTH as isize {
        datatype = structure(&[(datatype, 0), (Datatype::CHAR, 2 * depth + depth % 2)]);
    }
    assert_eq!(datatype.contiguous(1).err(), Some(DatatypeError::TooDeep));
    let datatype = Datatype::decode(&datatype.encode()).unwrap();
    let mut packed = vec![0; MAX_DEPTH + 1];
    let mut memory: Vec<_> = (0..2 * MAX_DEPTH + 2).map(|at| at as u8).collect();
    datatype.pack_external(&view(&mut memory, 0, 1, &datatype), &mut packed);
    assert!(packed.into_iter().eq((0..=MAX_DEPTH).map(|depth| (2 * depth + depth % 2) as u8)));
}

#[test]
fn a_garbled_encoding_is_refused_or_gives_a_valid_type() {
    for_random_types(2000, |rng, datatype| {
        let mut bytes = datatype.encode();
        let at = rng.random_range(0..bytes.len());
        assert!(Datatype::decode(&bytes[..at]).is_err());
        bytes.splice(at..=at, vec![rng.random(); rng.random_range(1..10)]);
        if let Ok(decoded) = Datatype::decode(&bytes) {
            let again = Datatype::decode(&decoded.encode()).unwrap();
            assert_eq!((again.size(), again.true_bounds()), (decoded.size(), decoded.true_bounds()));
            assert!(decoded.true_bounds().extent() >= 0);
        }
        true
    });
}

#[test]
fn external32_has_the_standards_bytes() {
    let one_and_a_half =
        if cfg!(target_arch = "x86_64") { 0x3fff_c000_u128 << 48 } else { 0x3fff_8000 << 96 };
    let datatype = structure(&[
        (Datatype::LONG_DOUBLE, 0),
        (Datatype::LONG, 16),
        (Datatype::C_FLOAT_COMPLEX, 24),
        (Datatype::WCHAR, 32),
    ]);
    let mut memory = one_and_a_half.to_le_bytes().to_vec();
    memory.extend((-2_i64).to_le_bytes());
    memory.extend([1.0_f32.to_le_bytes(), (-2.0_f32).to_le_bytes(), 0x20ac_u32.to_le_bytes()].concat());
    let mut expected = (0x3fff_8000_u128 << 96).to_be_bytes().to_vec();
    expected.extend([0xff, 0xff, 0xff, 0xfe, 0x3f, 0x80, 0, 0, 0xc0, 0, 0, 0, 0x20, 0xac]);

    let (mut external, mut back) = (vec![0; datatype.external_size(1).unwrap()], vec![0xee; memory.len()]);
    datatype.pack_external(&view(&mut memory, 0, 1, &datatype), &mut external);
    datatype.unpack_external(&view(&mut back, 0, 1, &datatype), &external);
    assert_eq!((external, back), (expected, memory));
}

#[test]
fn fortran_kinds_are_the_smallest_that_suffice() {
    let element = |constructor| Datatype::new(constructor).ok().and_then(|datatype| datatype.element());
    assert_eq!(element(Constructor::F90Real { precision: Some(7), range: None }), Some(Predefined::Real8));
    assert_eq!(
        element(Constructor::F90Complex { precision: None, range: Some(37) }),
        Some(Predefined::Complex8)
    );
    assert_eq!(element(Constructor::F90Integer { range: 10 }), Some(Predefined::Integer8));
    assert_eq!(element(Constructor::F90Integer { range: 39 }), None);
}
