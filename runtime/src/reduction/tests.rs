use bytemuck::{Pod, cast_slice, pod_collect_to_vec};
use limpid_pml::datatype::{Category, Constructor, Datatype, Predefined, Scalar};
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};
use rustc_apfloat::Float;
use rustc_apfloat::ieee::{Half, Quad, X87DoubleExtended};

use super::{Op, OpError};

/// Reduces at odd addresses, into a third buffer and into each operand, which must all agree.
fn reduce(op: &Op, datatype: &Datatype, left: &[u8], right: &[u8]) -> Vec<u8> {
    let kernel = op.kernel(datatype).unwrap();
    let results = [0, 1, 2].map(|target| {
        let mut buffers = [left, right, &vec![0; left.len()]].map(|bytes| [&[7], bytes, &[7]].concat());
        let at = buffers.each_mut().map(|buffer| buffer[1..].as_mut_ptr());
        // SAFETY: each buffer holds `left.len()` bytes at that address.
        unsafe { kernel.combine(at[0], at[1], at[target], left.len()) };
        assert!(buffers.iter().all(|buffer| buffer[0] == 7 && buffer[left.len() + 1] == 7));
        buffers[target][1..=left.len()].to_vec()
    });
    assert!(results[0] == results[2] && results[1] == results[2]);
    results[0].clone()
}

fn typed<T: Pod>(op: &Op, datatype: &Datatype, left: &[T], right: &[T]) -> Vec<T> {
    pod_collect_to_vec(&reduce(op, datatype, cast_slice(left), cast_slice(right)))
}

/// Small whole numbers, which every scalar holds exactly.
fn encode(element: Predefined, values: &[[i128; 2]]) -> Vec<u8> {
    let scalars = values.iter().flat_map(|parts| element.scalars().iter().zip(parts));
    let bytes = scalars.flat_map(|(scalar, &value)| {
        let bits = match scalar {
            Scalar::F16 => Half::from_i128(value).value.to_bits(),
            Scalar::F32 => (value as f32).to_bits().into(),
            Scalar::F64 => (value as f64).to_bits().into(),
            Scalar::F80 => X87DoubleExtended::from_i128(value).value.to_bits(),
            Scalar::F128 => Quad::from_i128(value).value.to_bits(),
            _ => value as u128,
        };
        bits.to_le_bytes().into_iter().take(scalar.size())
    });
    bytes.collect()
}

fn model(op: &Op, category: Category, [a, i]: [i128; 2], [b, j]: [i128; 2]) -> Option<[i128; 2]> {
    use Category::{Byte, Complex, Float, Integer, Logical, Pair};
    Some(match (op, category) {
        (Op::Sum, Integer | Float | Complex) => [a + b, i + j],
        (Op::Product, Integer | Float) => [a * b, 0],
        (Op::Product, Complex) => [a * b - i * j, a * j + i * b],
        (Op::Max, Integer | Float) => [a.max(b), 0],
        (Op::Min, Integer | Float) => [a.min(b), 0],
        (Op::LogicalAnd, Integer | Logical) => [(a != 0 && b != 0).into(), 0],
        (Op::LogicalOr, Integer | Logical) => [(a != 0 || b != 0).into(), 0],
        (Op::LogicalXor, Integer | Logical) => [((a != 0) != (b != 0)).into(), 0],
        (Op::BitAnd, Integer | Byte) => [a & b, 0],
        (Op::BitOr, Integer | Byte) => [a | b, 0],
        (Op::BitXor, Integer | Byte) => [a ^ b, 0],
        (Op::MaxLoc, Pair) => std::cmp::min_by_key([a, i], [b, j], |pair| (-pair[0], pair[1])),
        (Op::MinLoc, Pair) => [a, i].min([b, j]),
        (Op::Replace, _) => [a, i],
        (Op::NoOp, _) => [b, j],
        _ => return None,
    })
}

#[test]
fn every_operation_on_every_type_matches_the_model() {
    use Op::*;
    let mut rng = SmallRng::seed_from_u64(1);
    let ops = [
        Max, Min, Sum, Product, LogicalAnd, LogicalOr, LogicalXor, BitAnd, BitOr, BitXor, MaxLoc, MinLoc,
        Replace, NoOp,
    ];
    for (&element, op) in Predefined::ALL.iter().flat_map(|element| ops.iter().map(move |op| (element, op))) {
        // Unsigned numbers get their top bit set; reals avoid zero, whose sign the model lacks.
        let choices: &[i128] = match element.scalars().first() {
            Some(Scalar::U8) => &[0, 1, 2, 0xf0],
            Some(Scalar::U16) => &[0, 1, 2, 0xf000],
            Some(Scalar::U32) => &[0, 1, 2, 0xf000_0000],
            Some(Scalar::U64) => &[0, 1, 2, 1 << 63],
            Some(Scalar::F16 | Scalar::F32 | Scalar::F64 | Scalar::F80 | Scalar::F128) => &[-7, -2, 3, 11],
            _ => &[-100, -1, 0, 0, 2, 100],
        };
        let mut draw = || [(); 139].map(|()| [(); 2].map(|()| choices[rng.random_range(0..choices.len())]));
        let (left, right) = (draw(), draw());
        let expected: Option<Vec<_>> =
            left.iter().zip(right).map(|(left, right)| model(op, element.category(), *left, right)).collect();
        match expected {
            Some(expected) => assert!(
                reduce(op, &element.into(), &encode(element, &left), &encode(element, &right))
                    == encode(element, &expected),
                "{op:?} on {element:?}"
            ),
            None => assert_eq!(
                op.kernel(&element.into()).err(),
                Some(OpError::Undefined { op: op.name(), element })
            ),
        }
    }
}

#[test]
fn predefined_operations_take_derived_types_of_one_primitive_only() {
    let column = Datatype::INT.vector(2, 1, 3).unwrap();
    assert_eq!(typed(&Op::Sum, &column, &[1, 2], &[10, 20]), [11, 22]);
    let mixed = Datatype::new(Constructor::Struct {
        lengths: vec![1, 1],
        displacements: vec![0, 4],
        members: vec![Datatype::INT, Datatype::FLOAT],
    });
    assert_eq!(Op::Sum.kernel(&mixed.unwrap()).err(), Some(OpError::Mixed("MPI_SUM")));
}

#[test]
fn a_users_function_sees_aligned_elements_with_their_gaps() {
    for stride in [1, 3, -2] {
        let datatype = Datatype::INT.vector(2, 1, stride).unwrap();
        let subtract = Op::user(false, move |left, inout, count, datatype| {
            for index in
                (0..count as isize).flat_map(|at| [0, stride].map(|by| at * datatype.extent() / 4 + by))
            {
                let (left, inout) =
                    (left.cast::<i32>().wrapping_offset(index), inout.cast::<i32>().wrapping_offset(index));
                assert!(left.is_aligned() && inout.is_aligned());
                // SAFETY: the datatype places an integer there.
                unsafe { *inout = *left - *inout };
            }
        });
        let left: Vec<i32> = (0..20_000).map(|value| 3 * value).collect();
        let mut right: Vec<i32> = (0..20_000).collect();
        let expected: Vec<i32> = (0..20_000).map(|value| 2 * value).collect();
        assert_eq!(typed(&subtract, &datatype, &left, &right), expected);
        // SAFETY: both hold 80,000 bytes.
        unsafe {
            subtract.kernel(&datatype).unwrap().fold(left.as_ptr().cast(), right.as_mut_ptr().cast(), 80_000)
        };
        assert_eq!(right, expected);
    }
}
