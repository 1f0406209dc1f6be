//! A child's life: its state machine, its environment and its keeper.
