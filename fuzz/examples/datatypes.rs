//! A datatype's description is refused, or gives a type that touches nothing outside its bounds.

#![no_main]

use limpid::pml::datatype::{Buffer, Datatype};

const LONGEST: usize = 4096;
const MARGIN: usize = 64;
const GUARD: u8 = 0xa5;

libfuzzer_sys::fuzz_target!(|input: (u8, &[u8])| {
    let (step, description) = input;
    let Ok(datatype) = Datatype::decode(description) else { return };
    let again = Datatype::decode(&datatype.encode()).unwrap();
    assert_eq!((again.size(), again.bounds()), (datatype.size(), datatype.bounds()));

    let (Ok(span), Ok(size @ ..LONGEST)) = (datatype.span(2), datatype.packed_size(2)) else { return };
    let len @ ..LONGEST = span.upper.abs_diff(span.lower) else { return };
    let mut memory = vec![GUARD; len + 2 * MARGIN];
    let base = memory.as_mut_ptr().wrapping_add(MARGIN).wrapping_offset(span.lower.wrapping_neg());
    // SAFETY: the memory covers the span, and outlives the buffer.
    let buffer = unsafe { Buffer::new(base, 2, &datatype) };
    let (zeros, mut packed, step) = (vec![0; size], vec![GUARD; size], usize::from(step) + 1);
    zeros.chunks(step).enumerate().for_each(|(number, piece)| buffer.unpack(number * step, piece));
    buffer.pack(0, &mut packed);
    assert_eq!(packed, zeros);
    assert!(memory[..MARGIN].iter().chain(&memory[MARGIN + len..]).all(|&byte| byte == GUARD));
});
