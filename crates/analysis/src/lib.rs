//! The integer solver, ranges and dependences behind the proofs of Loopglass.
