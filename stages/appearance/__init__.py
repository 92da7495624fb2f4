"""What things look like: vectors from crops, types by example, and a sketch of all that has passed."""
