//! Algorithms made of point-to-point messages.

mod choice;
mod combining;
mod exchange;
mod rooted;
