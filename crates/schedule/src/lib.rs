//! Applies and proves Loopglass schedules, and writes automatic ones.
